"""A TLS context whose certificate can change while the server runs."""

import logging
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from webhook.cluster.pki import parse_certificates
from webhook.documents.text import InputError, decode, read_bytes
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)

_MAX_BYTES = 2**20


class _Front(ssl.SSLContext):
    """Delegates to the current context. Each certificate gets a new one, as a bad pair would break a live context."""

    current: ssl.SSLContext

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return self.current.wrap_bio(*args, **kwargs)


class Tls:
    def __init__(self, metrics: Metrics) -> None:
        self.context = _Front(ssl.PROTOCOL_TLS_SERVER)
        self._metrics = metrics
        self._pair: tuple[bytes, bytes] | None = None

    @property
    def loaded(self) -> bool:
        return self._pair is not None

    def use(self, certificate: bytes, key: bytes) -> None:
        """New connections get this pair. Raises ValueError, and changes nothing, if it is bad."""
        if (certificate, key) == self._pair:
            return
        chain = parse_certificates(certificate)
        if not chain:
            raise ValueError("the certificate is not PEM")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.num_tickets = 0  # The API server never resumes a session.
        try:
            with _as_file(certificate + b"\n" + key) as path:
                context.load_cert_chain(path, password=b"")
        except ssl.SSLError as error:
            mismatched = "MISMATCH" in str(error.reason) or "NO_CERTIFICATE" in str(error.reason)
            cause = "does not belong to the certificate" if mismatched else "is not an unencrypted PEM key"
            raise ValueError(f"the key {cause}") from None
        self.context.current, self._pair = context, (certificate, key)
        expiry = chain[0].not_valid_after_utc
        self._metrics.certificate_expiry.set(expiry.timestamp())
        log.info("serving a certificate that expires at %s", expiry.isoformat())


class TlsFiles:
    def __init__(self, tls: Tls, certificate: Path, key: Path) -> None:
        self._tls = tls
        self._paths = (certificate, key)

    def refresh(self) -> None:
        certificate, key = (decode(str(path), read_bytes(path, _MAX_BYTES)).text.encode() for path in self._paths)
        try:
            self._tls.use(certificate, key)
        except ValueError as error:
            raise InputError(f"{self._paths[0]} and {self._paths[1]}: {error}") from None


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """Yields a path to the data, as OpenSSL reads only files. On Linux it is in memory, so no key is on a disk."""
    if hasattr(os, "memfd_create") and Path("/proc/self/fd").is_dir():
        with os.fdopen(os.memfd_create("tls"), "wb", buffering=0) as memory:
            memory.write(data)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(data)
            yield file.name
