"""The `poolfit` command: finds the subcommand, and turns expected errors into a message and an exit code."""

import gc
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from webhook import __version__
from webhook.cli.common import FINDINGS, USAGE, fail, new_command
from webhook.cluster.api import ClusterError
from webhook.documents.text import InputError, name_of
from webhook.engine.basics.wording import quoted
from webhook.policy.faults import PolicyError

COMMANDS = (
    "serve",
    "controller",
    "explain",
    "why",
    "test",
    "plan",
    "suggest",
    "validate",
    "schema",
    "init",
    "catalog",
    "render",
    "doctor",
    "move",
    "certs",
)
"""Each command is a module in this folder, with a function of its name, or a Typer `app` if it has subcommands."""


class _Root(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = dict.fromkeys(COMMANDS)
        super().__init__(**settings)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Imports a command when it is asked for, so that `serve` never loads what the others need."""
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"webhook.cli.{cmd_name}")
        if (own := getattr(module, "app", None)) is None:
            (own := new_command(cmd_name)).command()(getattr(module, cmd_name))
        return typer.main.get_command(own)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except PolicyError as error:
            fail(str(error), FINDINGS)
        except (InputError, ClusterError) as error:
            fail(str(error), USAGE)
        except UnicodeEncodeError as error:  # Python carries such text along, and fails wherever it is first written.
            fail(f"{quoted(error.object[max(error.start - 30, 0) :])} is not valid UTF-8", USAGE)
        except OSError as error:  # Even asking whether a path exists fails if it is too long.
            if error.filename is None:
                raise
            fail(f"{name_of(error.filename)}: {error.strerror}", USAGE)


app = typer.Typer(
    cls=_Root,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"poolfit {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Sends each new pod to the node pool that fits it, and each Kata peer pod to the right VM type.

    \b
    Example:
      poolfit explain --cpu 1 --memory 2Gi --label poolfit.dev/tier=small

    Exit codes: 0 fine, 1 findings, 2 wrong usage or unreadable input.
    """


def main(arguments: list[str] | None = None, program: str = "poolfit") -> None:
    gc.set_threshold(20_000)  # At the default of 700, garbage collection slows imports and large inputs.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A name that the terminal cannot show must not end the command.
            stream.reconfigure(errors="backslashreplace")
    app(arguments, prog_name=program)
