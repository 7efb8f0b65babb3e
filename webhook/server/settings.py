"""How one server is to run."""

from dataclasses import dataclass, field
from pathlib import Path

from webhook.cluster.certificates import Lifetimes
from webhook.cluster.installation import Installation
from webhook.runtime.listener import LOOPBACK


@dataclass(frozen=True)
class Settings:
    policy: Path | None = None
    host: str = LOOPBACK
    port: int = 8080
    metrics_port: int | None = None
    tls_files: tuple[Path, Path] | None = None
    manage_certs: bool = False
    use_cluster: bool = False
    kubeconfig: Path | None = None
    workers: int = 1
    drain_seconds: int = 5
    installation: Installation = field(default_factory=Installation)
    lifetimes: Lifetimes = field(default_factory=Lifetimes)

    @property
    def tls(self) -> bool:
        return self.manage_certs or self.tls_files is not None
