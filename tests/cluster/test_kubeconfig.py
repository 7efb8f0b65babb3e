"""poolfit reaches the cluster that kubectl reaches, as the same user."""

import base64
import json
import re
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import traceback
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.control_plane import ControlPlane
from tests.support.manual import shell
from tests.support.tools import tool
from webhook.cluster import credentials
from webhook.cluster.api import Api, ClusterError
from webhook.cluster.pki import new_ca, new_leaf

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster"), controllers="", scheduler=False) as cluster:
        yield cluster


def kubeconfig(path, name, server, user=None, **top):
    config = {
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": user or {}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
    }
    path.write_text(json.dumps({**config, "current-context": name, **top}))
    return path


def of(cluster, name, more=None, **user):
    """Its CA is named relative to the file."""
    server = {"server": cluster.url, "certificate-authority": "ca.crt", **(more or {})}
    return kubeconfig(cluster.folder / name, name, server, user)


def identity(path=None):
    with closing(Api(path)) as api:
        return api.call("POST", WHO, {})["status"]["userInfo"]


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_list_of_files_and_impersonation_give_the_user_that_kubectl_gets(cluster, tmp_path, monkeypatch):
    extra = {"as-groups": ["a", "b"], "as-uid": "7", "as-user-extra": {"example.com/x": ["1", "2"]}}
    staging, prod = (of(cluster, name, token=cluster.token, **{"as": name}, **extra) for name in ("staging", "prod"))
    (empty := tmp_path / "empty").touch()
    unset = kubeconfig(tmp_path / "unset", "other", {"server": "https://127.0.0.1:1"}, **{"current-context": ""})
    files = ":".join(map(str, (empty, tmp_path / "absent", unset, staging, prod)))
    monkeypatch.setenv("KUBECONFIG", files)
    theirs = json.loads(shell(f"{tool('kubectl')} auth whoami -o json --cache-dir {tmp_path}", KUBECONFIG=files))
    ours = identity()
    assert (ours["username"], ours["groups"][:2], ours["extra"]) == ("staging", ["a", "b"], extra["as-user-extra"])
    assert ours == theirs["status"]["userInfo"]
    assert Api().namespace == "staging"


def test_a_credential_plugin_is_used_and_its_absence_or_failure_ends_the_command(cluster):
    version = "client.authentication.k8s.io/v1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": cluster.token}})

    def using(command, *args):
        return of(
            cluster, "plugin", exec={"apiVersion": version, "command": command, "args": args, "installHint": "Get it."}
        )

    assert identity(using("echo", credential))["username"] == "admin"
    with pytest.raises(ClusterError, match=r"plugin 'no-such-plugin' is not installed: Get it\."):
        identity(using("no-such-plugin"))
    with pytest.raises(ClusterError, match="plugin 'false' failed with exit code 1"):
        identity(using("false"))


def kubectl(path):
    command = [tool("kubectl"), "--kubeconfig", path, "--cache-dir", path.parent / "cache", "get", "--raw", "/api"]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def is_reached(path):
    with suppress(ClusterError), closing(Api(path)) as api:
        return api.get("/api") is not None
    return False


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize("value", ["false", "no", "False", "null", "", '"false"', "true", "yes"])
def test_an_unknown_certificate_is_accepted_only_where_kubectl_accepts_it(cluster, tmp_path, value):
    server = {"server": cluster.url, "insecure-skip-tls-verify": "VALUE"}
    path = kubeconfig(tmp_path / "k", "k", server, {"token": cluster.token})
    path.write_text(yaml.safe_dump(json.loads(path.read_text())).replace("VALUE", value))
    assert is_reached(path) == (kubectl(path).returncode == 0) == (value in ("true", "yes"))


def test_a_named_ca_is_not_dropped_for_insecure_skip_tls_verify(cluster):
    path = of(cluster, "both", {"insecure-skip-tls-verify": True}, token=cluster.token)
    assert (is_reached(path), kubectl(path).returncode) == (False, 1)


def test_nulls_empty_text_dates_and_tabs_are_read_as_kubectl_reads_them(cluster):
    more = {"certificate-authority-data": "", "proxy-url": None, "extensions": None}
    path = of(cluster, "2024-01-01", more, token=cluster.token, exec=None, tokenFile="")
    config = json.loads(path.read_text())
    for text in (json.dumps(config, indent="\t"), yaml.safe_dump(config).replace("'2024-01-01'", "2024-01-01") + "---"):
        path.write_text(text)
        assert (identity(path)["username"], kubectl(path).returncode) == ("admin", 0)


def test_a_token_file_is_trimmed_wins_over_a_token_and_is_reread_each_minute(cluster, tmp_path, monkeypatch):
    (file := tmp_path / "token").write_text(f" {cluster.token}\r\n")
    path = of(cluster, "file", token="stale", tokenFile=str(file))
    assert kubectl(path).returncode == 0
    clock = SimpleNamespace(time=lambda: 0)
    monkeypatch.setattr(credentials, "time", clock)
    with closing(Api(path)) as api:
        file.unlink()
        clock.time = lambda: 60
        assert api.get("/api")["versions"] == ["v1"]
        file.write_text("revoked\n")
        clock.time = lambda: 119
        assert api.get("/api")["versions"] == ["v1"]
        clock.time = lambda: 120
        with pytest.raises(ClusterError, match="Unauthorized"):
            api.get("/api")


def plugin(script, **more):
    version = "client.authentication.k8s.io/v1"
    return {"apiVersion": version, "command": "sh", "args": ["-c", script], "interactiveMode": "Never", **more}


def printing(**status):
    return f"echo '{json.dumps({'apiVersion': plugin('')['apiVersion'], 'kind': 'ExecCredential', 'status': status})}'"


@pytest.mark.parametrize("provide", [True, False])
def test_a_plugin_is_told_what_kubectl_tells_it_and_its_standard_error_is_passed_on(cluster, capfd, provide):
    script = f"printenv KUBERNETES_EXEC_INFO >&2; {printing(token=cluster.token)}"
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"port": 1, "debug": False}}
    path = of(cluster, "told", {"extensions": [extension]}, exec=plugin(script, provideClusterInfo=provide))
    assert identity(path)["username"] == "admin"
    told = json.loads(capfd.readouterr().err)
    assert told == json.loads(kubectl(path).stderr)
    assert ("certificate-authority-data" in told["spec"].get("cluster", {})) == provide


def test_a_plugin_is_run_again_only_once_its_token_expires(cluster, capfd):
    for expiry, runs in (("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00:00Z", 2)):
        script = f"echo run >&2; {printing(token=cluster.token, expirationTimestamp=expiry)}"
        identity(of(cluster, "expiring", exec=plugin(script)))
        assert capfd.readouterr().err.count("run") == runs


def test_a_plugin_can_give_a_client_certificate(tmp_path):
    ca = new_ca(timedelta(1))
    leaf = new_leaf(ca, ["127.0.0.1"], timedelta(1))
    (tmp_path / "ca").write_bytes(ca.certificate_pem)
    (tmp_path / "pair").write_bytes(leaf.certificate_pem + leaf.key_pem)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), HTTPServer(("127.0.0.1", 0), Echo)
    context.load_cert_chain(tmp_path / "pair")
    context.load_verify_locations(tmp_path / "ca")
    context.verify_mode = ssl.CERT_REQUIRED
    server.socket = context.wrap_socket(server.socket, server_side=True)
    script = printing(clientCertificateData=ca.certificate_pem.decode(), clientKeyData=ca.key_pem.decode())
    with serving(server) as port:
        address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca"}
        user = {"exec": plugin(script.replace("echo", "printf %s", 1))}
        assert is_reached(kubeconfig(tmp_path / "k", "k", address, user))


def test_an_identity_provider_with_an_unknown_certificate_is_not_asked_for_a_token(cluster):
    expired = "e30." + base64.b64encode(b'{"exp":1}').decode() + ".x"
    provider = {"name": "oidc", "config": {"id-token": expired, "idp-issuer-url": cluster.url}}
    with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
        identity(of(cluster, "oidc", **{"auth-provider": provider}))


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        sent = [self.headers[key] for key in ("Authorization", "Impersonate-User")]
        self.wfile.write(json.dumps({"sent": sent}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("user", [{"token": "t"}, {"username": "u", "password": "p"}, {"exec": plugin("exit 1")}])
def test_no_credentials_are_sent_without_tls(tmp_path, user):
    with serving(HTTPServer(("127.0.0.1", 0), Echo)) as port:
        path = kubeconfig(tmp_path / "k", "k", {"server": f"http://127.0.0.1:{port}"}, {**user, "as": "Zoë"})
        with closing(Api(path)) as api:
            assert (
                api.get("/api")
                == json.loads(kubectl(path).stdout)
                == {"sent": [None, "Zoë".encode().decode("latin-1")]}
            )


@pytest.mark.parametrize(
    ("more", "user", "words"),
    [
        ({}, "token: 'SECRET", "not valid YAML"),
        ({}, "token: *SECRET", ":2: not valid YAML"),
        ({}, "token: !SECRET", ":2: not valid YAML"),
        ({}, "token: !!int SECRET", "not valid YAML"),
        ({}, "token: SECRET\x01", "not valid YAML"),
        ({}, "token: [SECRET]", "users[0].user.token"),
        ({}, 'token: "SECRET\\nSECRET"', "a line break"),
        ({}, 'token: "SECRET\\ud800"', "cannot be sent"),
        ({}, "token: SECRET€", "Unauthorized"),
        ({}, "tokenFile: SECRET", "cannot read its tokenFile"),
        ({}, "client-key: SECRET", "cannot read its client-key"),
        ({}, f"exec: {json.dumps(plugin('echo SECRET'))}", "printed no ExecCredential"),
        ({}, f"exec: {json.dumps(plugin(printing(token='SECRET', expirationTimestamp='SECRET')))}", "printed no"),
        ({"proxy-url": "socks9://me:SECRET@127.0.0.1"}, "", "proxy-url is not a valid URL"),
        ({"server": "https://me:SECRET@127.0.0.1:port"}, "", "server is not a valid URL"),
    ],
)
def test_no_error_shows_a_secret(cluster, more, user, words):
    path = of(cluster, "faulty", more)
    config = {key: value for key, value in json.loads(path.read_text()).items() if key != "users"}
    path.write_text(f"users:\n- {{name: faulty, user: {{ {user} }} }}\n{yaml.safe_dump(config)}")
    with pytest.raises(ClusterError, match=re.escape(words)) as error:
        identity(path)
    assert "SECRET" not in "".join(traceback.format_exception(error.value))


def test_a_socks_proxy_is_used_and_resolves_the_name(cluster):
    asked = []

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(16)
            self.request.sendall(b"\x05\x00")
            asked.append(self.request.recv(300)[5:-2])
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            with socket.create_connection(("127.0.0.1", cluster.port)) as upstream:
                ends = {self.request: upstream, upstream: self.request}
                while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65536):
                    ends[ready].sendall(data)

    with serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)) as port:
        server = {
            "server": "https://behind.invalid",
            "tls-server-name": "localhost",
            "proxy-url": f"socks5://127.0.0.1:{port}",
        }
        assert identity(of(cluster, "socks", server, token=cluster.token))["username"] == "admin"
    assert asked == [b"behind.invalid"]


class Busy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls += 1
        self.send_response(429 if self.server.calls <= int(self.path[1:]) else 200)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


def test_a_busy_server_is_asked_again_and_not_for_ever(tmp_path):
    server = HTTPServer(("127.0.0.1", 0), Busy)
    with (
        serving(server) as port,
        closing(Api(kubeconfig(tmp_path / "k", "busy", {"server": f"http://127.0.0.1:{port}"}))) as api,
    ):
        server.calls = 0
        assert (api.get("/3"), server.calls) == ({}, 4)
        with pytest.raises(ClusterError, match="429"):
            api.get("/99")
        assert server.calls == 15


def test_an_old_ca_without_key_identifiers_is_trusted_and_a_wrong_one_is_not(tmp_path, cluster):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)

    def certificate(name, extension):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "kubernetes"))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), 1 + len(name), now - timedelta(1), now + timedelta(1)
        )
        return (
            builder.add_extension(extension, False).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        )

    (tmp_path / "ca.crt").write_bytes(certificate("kubernetes", x509.BasicConstraints(True, None)))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "pair").write_bytes(
        certificate("api", x509.SubjectAlternativeName([x509.DNSName("localhost")])) + private
    )
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), HTTPServer(("127.0.0.1", 0), Busy)
    context.load_cert_chain(tmp_path / "pair")
    server.socket, server.calls = context.wrap_socket(server.socket, server_side=True), 0

    def get(ca):
        address = {
            "server": f"https://127.0.0.1:{port}",
            "tls-server-name": "localhost",
            "certificate-authority": str(ca),
        }
        with closing(Api(kubeconfig(tmp_path / "k", "old", address))) as api:
            return api.get("/0")

    with serving(server) as port:
        assert get(tmp_path / "ca.crt") == {}
        with pytest.raises(ClusterError, match=r":\d+: \[SSL: CERTIFICATE_VERIFY_FAILED"):
            get(cluster.folder / "ca.crt")
