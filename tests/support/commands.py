"""Runs a command in this process, for the many small cases that need no process of their own."""

import json

from typer.testing import CliRunner

from webhook.cli.main import app


def run(*arguments, stdin=None):
    """`stdin` is text, bytes, or data to send as JSON. An error that the command lets through fails the test."""
    text = stdin if stdin is None or isinstance(stdin, str | bytes) else json.dumps(stdin)
    environment = {"POOLFIT_POLICY": None, "POOLFIT_KUBECONFIG": None}
    return CliRunner().invoke(app, list(map(str, arguments)), input=text, env=environment, catch_exceptions=False)


def findings(cluster):
    """What `poolfit doctor` says, by code."""
    found = json.loads(run("doctor", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)
    return {each["code"]: each["message"] for each in found}
