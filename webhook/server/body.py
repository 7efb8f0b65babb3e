"""Reads the body of a review, up to the largest that an API server can send."""

from fastapi import Request

from webhook.admission.review import MAX_BYTES

TOO_LARGE = f"the body is larger than {MAX_BYTES >> 20} MiB, which no review from an API server is"
RESPONSES: dict[int | str, dict[str, str]] = {
    400: {"description": "The body is no AdmissionReview; `detail` says why."},
    413: {"description": f"The body is larger than {MAX_BYTES >> 20} MiB."},
}


async def read_body(request: Request) -> bytearray | None:
    """Returns None if it is too large. Raises ClientDisconnect."""
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return body
