"""Every call to an API server goes through here, as plain JSON over the official client's transport.

The client's generated models are never loaded. They cost tens of megabytes, and drop the fields they do not know.
"""

import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from urllib3 import HTTPHeaderDict
from urllib3.exceptions import HTTPError, SSLError
from urllib3.util import Url, create_urllib3_context, parse_url

from webhook.cluster.credentials import Credentials
from webhook.cluster.decoding import decode
from webhook.cluster.kubeconfig import access_of, kubeconfig_name
from webhook.engine.basics.wording import printable, shorten

USER_AGENT = "poolfit"  # The API server also takes it as the name of the field manager.
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # A copy of the whole object, not worth keeping.
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"  # A field selector for pods.
_JSON = "application/json"
_TOKEN = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")
_NO_NAME = re.compile(r"/\.{0,2}([/?#]|$)")
_PAGE = 500
_PAGE_BYTES = 16 * 2**20  # A page is held whole, and any team can make pods of over a megabyte each.
_TIMEOUT = 30.0
_MOST_TRIES = 11  # client-go also tries a busy server this often.

Object = dict[str, Any]
_Item = TypeVar("_Item")


class _Version(Struct, rename="camel"):
    resource_version: str = ""
    more: str | None = msgspec.field(default=None, name="continue")


class _Versioned(Struct):
    metadata: _Version


class Page(_Versioned, Generic[_Item]):
    items: list[_Item] | None = None


class _Event(Struct):
    type: str
    object: msgspec.Raw


class ClusterError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(printable(shorten(message, 4000)))
        self.status = status
        """The HTTP status; None if there was no answer."""


def in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and _TOKEN.exists()


class Api:
    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        """Without `kubeconfig`, uses the pod's service account in a cluster, and else KUBECONFIG or ~/.kube/config."""
        # Imported here, so that a server without a cluster pays neither the time nor the memory.
        from kubernetes import config
        from kubernetes.client.api_client import ApiClient
        from kubernetes.client.configuration import Configuration

        configuration = Configuration()
        self.namespace = "default"
        """The namespace of the kubeconfig's context, or of the pod's service account."""
        self._headers = HTTPHeaderDict({"Accept": _JSON, "Content-Type": _JSON, "User-Agent": USER_AGENT})
        self._credentials: Credentials | None = None
        as_pod = kubeconfig is None and context is None and in_cluster() and "KUBECONFIG" not in os.environ
        try:
            if as_pod:
                config.load_incluster_config(configuration)
                with suppress(FileNotFoundError):  # A hand-made token volume may lack the namespace file.
                    self.namespace = _TOKEN.with_name("namespace").read_text()
            else:
                access = access_of(kubeconfig, context)
                self._credentials = Credentials(access)
                loaded = replace(access, user=self._credentials.fixed).as_kubeconfig()
                config.load_kube_config_from_dict(loaded, None, configuration, persist_config=False)
                self.namespace = access.namespace
                for header, value in access.impersonation_headers():
                    self._headers.add(header, _header_value(header, value))
            configuration.host = _url("server", configuration.host)._replace(auth=None).url  # Messages name the host.
            if configuration.proxy:  # kubectl lets the proxy resolve the name, which may be known only behind it.
                configuration.proxy = _url("proxy-url", configuration.proxy).url.replace("socks5://", "socks5h://")
            configuration.retries = False  # Callers know which calls may be repeated, and how long they can wait.
            configuration.connection_pool_maxsize = 32  # Each watch and each look-up holds a connection.
            self._client: Any = ApiClient(configuration)
            self._client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = _tls_context(configuration)
        except Exception as error:  # The loader lets through whatever a malformed file makes it raise.
            if as_pod:
                raise ClusterError(f"{_TOKEN.parent}: cannot use it as a service account: {error}") from None
            raise ClusterError(f"{kubeconfig_name(kubeconfig)}: cannot use it as a kubeconfig: {error}") from None
        self.host: str = configuration.host

    def close(self) -> None:
        self._client.rest_client.close()

    def get(self, path: str, *, timeout: float = _TIMEOUT) -> Object:
        return self.call("GET", path, timeout=timeout)

    def find(self, path: str, *, timeout: float = _TIMEOUT) -> Object | None:
        try:
            return self.get(path, timeout=timeout)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float = _TIMEOUT,
        tries: int = _MOST_TRIES,
        **query: str | int,
    ) -> Object:
        with self._open(method, path, body, headers or {}, timeout, query, tries) as response:
            return decode(response.data, Object)

    def change(self, path: str, patch: object, *, timeout: float = _TIMEOUT) -> Object | None:
        """Sends a merge patch. Returns None if the object is gone, or is not the one or the version that it names."""
        try:
            return self.call("PATCH", path, patch, headers={"Content-Type": MERGE_PATCH}, timeout=timeout)
        except ClusterError as error:
            if error.status in (404, 409) or (error.status == 422 and "metadata.uid" in str(error)):
                return None
            raise

    def pages(self, path: str, shape: type[_Item], **query: str) -> Iterator[Page[_Item]]:
        """Lists in pages, and decodes only the fields of `shape`. A page that is too large is asked for anew."""
        limit = _PAGE
        while True:
            with self._open("GET", path, None, {}, _TIMEOUT, {"limit": limit, **query}) as response:
                is_paged = limit > 1 and query.get("resourceVersion") != "0"
                data = response.read(_PAGE_BYTES if is_paged else None)
                if is_paged and len(data) == _PAGE_BYTES:
                    limit = max(limit // 5, 1)
                    continue
                page = decode(data, Page[shape])  # type: ignore[valid-type]
            limit = min(limit * 5, _PAGE) if len(data) < _PAGE_BYTES // 5 else limit
            yield page
            if not page.metadata.more:
                return
            query["continue"] = page.metadata.more
            query.pop("resourceVersion", None)  # The API server refuses the two together.

    def unfinished_pods(self) -> Iterator[Object]:
        for page in self.pages("/api/v1/pods", Object, fieldSelector=UNFINISHED):
            yield from page.items or ()

    def watch(
        self, path: str, version: str, selectors: Mapping[str, str], *, seconds: int
    ) -> Iterator[tuple[str, str, msgspec.Raw]]:
        """Yields each event's type, version and object for `seconds`. A longer silence means a dead connection."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version, "timeoutSeconds": seconds}
        with self._open("GET", path, None, {}, (5, seconds + 5), {**query, **selectors}) as response:
            pending = b""
            for chunk in response.stream(amt=None):
                *lines, pending = (pending + chunk).split(b"\n")
                for line in filter(None, lines):
                    event = decode(line, _Event)
                    if event.type == "ERROR":
                        status = decode(event.object, Object)
                        raise ClusterError(f"watch {path}: {status.get('message')}", status.get("code"))
                    version = decode(event.object, _Versioned).metadata.resource_version
                    yield event.type, version, event.object

    def _authorization(self) -> dict[str, str]:
        """Every call asks for the header anew, since asking is what renews a token."""
        try:
            token = self._credentials and self._credentials.token()
            value = f"Bearer {token}" if token else self._client.configuration.get_api_key_with_prefix("BearerToken")
            return {"Authorization": _header_value("the token", value)} if value else {}
        except Exception as error:  # The official client lets through whatever an identity provider makes it raise.
            raise ClusterError(f"no usable credentials for {self.host}: {error}") from None

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        body: object,
        headers: Mapping[str, str],
        timeout: float | tuple[float, float],
        query: Mapping[str, object],
        tries: int = _MOST_TRIES,
    ) -> Iterator[Any]:
        if _NO_NAME.search(path):  # Such a path would lead to a list, or to another object.
            raise ClusterError(f"{method} {path}: no object can have that name", 404)
        sent = self._headers.copy()
        sent.update(headers)
        url = f"{self.host}{path}?{urlencode(query)}" if query else self.host + path
        response: Any = None
        try:
            sent.update(self._authorization())
            deadline = time.monotonic() + (0 if isinstance(timeout, tuple) else timeout)
            for tries_left in reversed(range(tries)):
                response = self._client.rest_client.request(method, url, sent, body, _request_timeout=timeout).response
                pause = _pause_asked(response)
                if pause is None or not tries_left or time.monotonic() + pause >= deadline:
                    break
                response.drain_conn()
                time.sleep(pause)
            if response.status >= 400:
                connection, complaint = response.connection, _complaint(response)
                # A list that is refused is tried again after a long pause. Its connection could die unnoticed
                # meanwhile, and would then cost a pod's look-up all of its time.
                if connection and "limit" in query:
                    connection.close()
                raise ClusterError(f"{method} {path}: {complaint}", response.status)
            yield response
        except ClusterError:
            raise
        except (HTTPError, OSError, msgspec.DecodeError, _client_error()) as error:
            # The official client wraps a TLS error in several lines of its own.
            cause = error.__context__ if isinstance(error.__context__, SSLError) else error
            raise ClusterError(f"{method} {path}: no usable answer from {self.host}: {cause}") from None
        finally:
            if response is not None and not response.isclosed():
                response.close()  # A connection with an unfinished response cannot serve another call.


def _header_value(name: str, text: str) -> str:
    """Checks the text first, because http.client's own error would quote it. Headers go out as Latin-1."""
    if not text.strip().isprintable():
        raise ValueError(f"{name} has a line break or another character that cannot be sent")
    return text.strip().encode().decode("latin-1")


def _url(field: str, text: str) -> Url:
    """Checks the URL first, because urllib3's own errors would quote the password in it."""
    with suppress(HTTPError):
        if (url := parse_url(text)).host and url.scheme in (None, "http", "https", "socks5", "socks5h"):
            return url
    raise ValueError(f"its {field} is not a valid URL")


def _tls_context(configuration: Any) -> ssl.SSLContext:
    """Leaves out Python 3.13's strict checks, which refuse the CAs of older clusters that kubectl accepts."""
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE)
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not configuration.ssl_ca_cert:
        context.load_default_certs()
    return context


def _pause_asked(response: Any) -> int | None:
    """Returns the seconds that a busy server asks us to wait before repeating the call, or None."""
    asked = response.headers.get("Retry-After", "")
    if asked.isdecimal() and (response.status == 429 or response.status >= 500):
        return int(asked)
    return 1 if response.status == 429 else None


def _client_error() -> type[Exception]:
    from kubernetes.client.exceptions import OpenApiException

    return OpenApiException


def _complaint(response: Any) -> str:
    try:
        return str(msgspec.json.decode(response.data, type=Object)["message"])
    except (msgspec.DecodeError, KeyError):
        return f"{response.status} {response.reason}"
