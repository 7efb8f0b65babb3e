"""What all commands share, and the small ones."""

import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.commands import run
from tests.support.processes import POOLFIT, clean_environment, poolfit
from tests.support.tools import TIERS
from webhook import __version__
from webhook.cli import kubectl
from webhook.cli.main import COMMANDS
from webhook.cluster.pki import Pair, hosts_of, issuer_among, parse_certificates


@pytest.mark.parametrize("command", [*COMMANDS, "catalog import", "render warmers", "render gke", "render guard"])
def test_help_has_an_example(command):
    assert f"poolfit {command}" in run(*command.split(), "--help").stdout.partition("Example")[2]


def test_version():
    assert run("--version").stdout == f"poolfit {__version__}\n"


def test_a_mistyped_command_gets_the_nearest():
    result = run("explian")
    assert (result.exit_code, "explain" in result.stderr) == (2, True)


def test_the_shell_completes_commands_and_flags():
    for words, expected in [("poolfit exp", "explain"), ("poolfit serve --work", "--workers")]:
        result = poolfit(_POOLFIT_COMPLETE="complete_bash", COMP_WORDS=words, COMP_CWORD=words.count(" "))
        assert result.stdout.split() == [expected]


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_says_no(environment, coloured):
    ours, theirs = pty.openpty()
    settings = {key: value for key, value in clean_environment().items() if "COLOR" not in key}
    command = [*POOLFIT, "explain", "--label", "poolfit.dev/tier=small"]
    subprocess.run(command, stdout=theirs, env=settings | {"TERM": "xterm", **environment}, check=True)
    output = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert (b"\x1b[32m" in output) is coloured


def test_a_reader_that_leaves_early_causes_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    for arguments in (["schema"], ["explain", "--cpu", "1", "--policy", TIERS / "default.yaml"], ["--version"]):
        assert subprocess.run([*POOLFIT, *arguments], stdout=writing, stderr=subprocess.PIPE).stderr == b""
    os.close(writing)


def test_serve_loads_nothing_from_commands():
    script = (
        "import sys; from webhook.cli.main import app; app(['serve', '-h'], standalone_mode=False); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "webhook.server.worker" in modules
    assert not [name for name in modules if name.startswith(("webhook.commands", "kubernetes"))]


def test_validate_passes_the_shipped_policies_and_fails_a_bad_one(tmp_path):
    assert run("validate", *TIERS.glob("*.yaml")).exit_code == 0
    (tmp_path / "bad.yaml").write_text("\nmode: loud")
    result = run("validate", "--policy", tmp_path / "bad.yaml")
    assert (result.exit_code, "bad.yaml:2: mode: expected" in result.stderr) == (1, True)
    assert run("validate").exit_code == run("validate", tmp_path / "absent.yaml").exit_code == 2


def test_schema_prints_json_schema():
    assert "tiers" in json.loads(run("schema").stdout)["properties"]


def test_certs_makes_a_private_pair_and_overwrites_nothing_unasked(tmp_path):
    command = ("certs", "--host", "poolfit.example", "--host", "::1", "--out", tmp_path / "tls")
    assert run(*command).exit_code == 0
    files = {path.name: path.read_bytes() for path in (tmp_path / "tls").iterdir()}
    leaf = Pair.parse(files["tls.crt"], files["tls.key"]).certificate
    assert hosts_of(leaf) == ["poolfit.example", "::1"]
    assert issuer_among(leaf, parse_certificates(files["ca.crt"]))
    assert (tmp_path / "tls" / "tls.key").stat().st_mode & 0o777 == 0o600

    assert run(*command).exit_code == 2
    assert (tmp_path / "tls" / "tls.key").read_bytes() == files["tls.key"]
    assert run(*command, "--force").exit_code == 0
    assert (tmp_path / "tls" / "tls.key").read_bytes() != files["tls.key"]
    assert run("certs", "--host", "https://a:1", "--out", tmp_path).exit_code == 2


def test_the_kubectl_plugin_gives_its_cluster_to_every_command_that_takes_one():
    """It would otherwise drop --context, and `move --apply` would act on another cluster."""
    taking = {name for name in COMMANDS if "--context" in run(name, "--help").stdout}
    assert taking == set(kubectl._WITH_CLUSTER)
