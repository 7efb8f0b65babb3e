"""A real `poolfit serve` or `poolfit controller` process."""

import json
import signal
import ssl
import subprocess
from datetime import timedelta
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import POOLFIT, eventually, free_port, kill, spawn
from webhook.cluster.pki import new_ca, new_leaf


def write_certificates(folder, ca=None):
    """ca.crt, tls.crt and tls.key for loopback."""
    folder.mkdir(parents=True, exist_ok=True)
    ca = ca or new_ca(timedelta(days=365))
    leaf = new_leaf(ca, ["localhost", "127.0.0.1"], timedelta(days=365))
    (folder / "ca.crt").write_bytes(ca.certificate_pem)
    (folder / "tls.crt").write_bytes(leaf.certificate_pem)
    (folder / "tls.key").write_bytes(leaf.key_pem)
    return ca


class Server:
    """Starts at once; `with` waits until it is ready, and stops it."""

    def __init__(self, folder, *arguments, tls=False, command=(*POOLFIT, "serve"), log=None, **environment):
        self.port, self.metrics_port = free_port(), free_port()
        self.log = log or folder / f"poolfit-{self.port}.log"
        self.tls_folder = folder / f"tls-{self.port}"
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        verify = False
        if tls:
            self.ca = write_certificates(self.tls_folder)
            arguments += ("--tls-cert", self.tls_folder / "tls.crt", "--tls-key", self.tls_folder / "tls.key")
            verify = self.trust()
        self.client = httpx.Client(base_url=self.url, verify=verify, trust_env=False, timeout=30)
        self._status = httpx.Client(base_url=f"http://127.0.0.1:{self.metrics_port}", verify=False, trust_env=False)
        ports = ("--host", "127.0.0.1", "--metrics-port", self.metrics_port)
        ports += () if "controller" in (*command, *arguments) else ("--port", self.port)
        self.process = spawn([*command, *arguments, *ports], self.log, **environment)

    def __enter__(self):
        try:
            return self.wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()

    def trust(self):
        return ssl.create_default_context(cadata=self.ca.certificate_pem.decode())

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.is_ready()

        eventually(ready, "poolfit to be ready")
        return self

    def status(self, path):
        try:
            return self._status.get(path, timeout=10)
        except httpx.TransportError:
            return None

    def is_ready(self):
        response = self.status("/readyz")
        return response is not None and response.status_code == 200

    def metric(self, name, **labels):
        """The sum of the samples that have these labels; None if there are none."""
        values = [sample.value for sample in self.samples(name) if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def samples(self, name):
        families = text_string_to_metric_families(self.status("/metrics").text)
        return [sample for family in families for sample in family.samples if sample.name == name]

    def memory_mib(self, field="VmRSS"):
        """Resident now, or at its peak with VmHWM."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def log_lines(self):
        """A thread writes them a moment later. So wait for a line, and look for an absent one only after `stop`."""
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    def stop(self):
        self.client.close()
        self._status.close()
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            kill(self.process)
