"""What the commands share."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from fedaudio.errors import UserError
from fedaudio.experiment.draft import parse_assignment


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


Experiment = Annotated[
    str, typer.Argument(metavar="FILE_OR_NAME", help="A TOML file, or a shipped one: quickstart, table4...")
]
Assignments = Annotated[list[str] | None, option("--set", "KEY=VALUE", "Override a key. Repeatable.")]
Only = Annotated[list[str] | None, option("--only", "DATASET", "Keep this dataset's cells. Repeatable.")]
Where = Annotated[list[str] | None, option("--where", "KEY=VALUE", "Keep these cells, and their baselines.")]
Data = Annotated[Path | None, option("--data", "DIR", "The data folder. Default: $FEDAUDIO_DATA.")]


def parse_set(assignments: list[str] | None) -> dict[str, Any]:
    return dict(parse_assignment(text, "--set") for text in assignments or ())


def parse_where(assignments: list[str] | None) -> dict[str, list[Any]]:
    wanted: dict[str, list[Any]] = {}
    for key, value in (parse_assignment(text, "--where") for text in assignments or ()):
        wanted.setdefault(key, []).append(value)
    return wanted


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
