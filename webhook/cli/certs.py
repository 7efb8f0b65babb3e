import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.common import ForceOption, UnusedPolicyOption, fail, write_files
from webhook.cluster.pki import new_ca, new_leaf
from webhook.engine.basics.wording import quoted


def certs(
    hosts: Annotated[list[str], typer.Option("--host", metavar="NAME", help="A DNS name or address; repeatable.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets ca.crt, ca.key, tls.crt and tls.key.")],
    days: Annotated[int, typer.Option(min=1, max=36500, help="How long both last.")] = 365,
    force: ForceOption = False,
    policy: UnusedPolicyOption = None,
) -> None:
    """Make a CA and a serving certificate.

    \b
    Example:
      poolfit certs --host poolfit.poolfit-system.svc --out tls
    """
    for host in hosts:
        if not re.fullmatch(r"(\*\.)?[A-Za-z0-9._-]{1,253}|[0-9A-Fa-f]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*", host):
            fail(f"--host {quoted(host)} is neither a DNS name nor an address; leave out any scheme and port")
    ca = new_ca(timedelta(days=days))
    leaf = new_leaf(ca, hosts, timedelta(days=days))
    keys = {out / "ca.key": ca.key_pem, out / "tls.key": leaf.key_pem}
    certificates = {out / "ca.crt": ca.certificate_pem, out / "tls.crt": leaf.certificate_pem}
    write_files(certificates | keys, force=force, private=tuple(keys))
    print(f"wrote ca.crt, ca.key, tls.crt and tls.key to {out}, for {', '.join(hosts)}, valid for {days} days")
