"""Writes a generated file to --out or to standard output."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.common import FINDINGS, note, write_files
from webhook.documents.text import name_of
from webhook.engine.basics.wording import printable

OutOption = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Write here, not to standard output.")]


def deliver(text: str, out: Path | None, force: bool, notes: Iterable[str] = (), findings: Iterable[str] = ()) -> None:
    """`findings` are shortcomings of the text. With any, the text is still written, and the command exits with 1."""
    findings = list(findings)
    if out is None or str(out) == "-":
        sys.stdout.write(text)
        sys.stdout.flush()  # On a terminal the notes must come last, where they are seen.
    else:
        write_files({out: text.encode()}, force=force)
        note(f"wrote {name_of(out)}")
    for message in (*notes, *findings):
        note(printable(message))
    if findings:
        raise typer.Exit(FINDINGS)
