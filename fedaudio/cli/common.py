"""What the commands share."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from rich.console import Console

from fedaudio.errors import UserError


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Some locales have no α or ×.
    plain = Console()
    # A file or a pipe has no width, and rich's guess of 80 would fold the widest rows.
    return plain if plain.is_terminal or "COLUMNS" in os.environ else Console(width=110)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        typer.secho(f"Error: {error}", fg="red", err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command continues from the last checkpoint.", err=True)
        raise typer.Exit(130) from None
