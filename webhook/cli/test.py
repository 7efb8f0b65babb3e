from pathlib import Path
from typing import Annotated, Literal

import typer

from webhook.cli.common import FINDINGS, fail, note
from webhook.commands.test.report import as_json, as_junit, as_text
from webhook.commands.test.suite import Run
from webhook.documents.text import InputError


def test(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE", help="Files of tests, or folders that hold some.")],
    # POOLFIT_POLICY is ignored here, since it would silently replace the policy that each file names.
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="Instead of the one that they name.")] = None,
    output: Annotated[Literal["text", "json", "junit"], typer.Option("--output", "-o")] = "text",
) -> None:
    """Check a policy against expectations.

    Exits with 1 if a test fails, and with 2 on a bad file or one without tests.

    \b
    Example:
      poolfit test tiers/tests
    """
    run = Run(policy)
    try:
        for path in paths:
            run.add(path)
    except InputError as error:  # This includes an invalid policy, so that exit code 1 always means a failed test.
        fail(str(error))
    for line in run.notes:
        note(line)
    print({"text": as_text, "json": as_json, "junit": as_junit}[output](run))
    if not all(result.passed for result in run.results):
        raise typer.Exit(FINDINGS)
