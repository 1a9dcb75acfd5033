"""The command line. Everything heavy is imported inside the commands, so that `--help` is instant."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from fedaudio.errors import Unavailable, UserError

app = typer.Typer(
    help="The federated-learning benchmark for audio.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


@app.command()
def run(
    experiment: Annotated[
        str,
        typer.Argument(metavar="FILE_OR_NAME", help="A TOML file, or a shipped one: quickstart, table4..."),
    ],
    assignments: Annotated[
        list[str] | None, _option("--set", "KEY=VALUE", "Override a key. Repeatable.")
    ] = None,
    only: Annotated[
        list[str] | None, _option("--only", "DATASET", "Keep this dataset's cells. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None, _option("--where", "KEY=VALUE", "Keep these cells, and their baselines.")
    ] = None,
    out: Annotated[Path | None, _option("--out", "DIR", "Where results go. Default: results/NAME.")] = None,
    data: Annotated[
        Path | None, _option("--data", "DIR", "Where the corpora are. Default: $FEDAUDIO_DATA.")
    ] = None,
    device: Annotated[str, _option("--device", "NAME", "auto (the default), cpu or cuda.")] = "auto",
    engine: Annotated[
        str, _option("--engine", "NAME", "auto (the default), reference or processes.")
    ] = "auto",
    workers: Annotated[int | None, _option("--workers", "N", "Processes. Default: one a core.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs and what they need.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Rehearse in miniature on synthetic audio.")] = False,
) -> None:
    """Run an experiment, or a table of them, and print the results."""
    with _plain_errors():
        from fedaudio.experiment.draft import parse_assignment

        overrides = dict(parse_assignment(text, "--set") for text in assignments or ())
        wanted: dict[str, list[Any]] = {}
        for key, value in (parse_assignment(text, "--where") for text in where or ()):
            wanted.setdefault(key, []).append(value)

        if dry_run:
            from fedaudio.experiment.table import load_table
            from fedaudio.sweep.plan import data_folder, plan
            from fedaudio.sweep.preview import preview

            table = load_table(experiment, overrides, only or (), wanted, demo)
            planned = plan(table, data_folder(data), download=False)
            _console().print(preview(table.title, planned))
            problems = [problem for each in planned for problem in each.problems]
            raise typer.Exit(0 if all(isinstance(problem, Unavailable) for problem in problems) else 1)

        from fedaudio.sweep import api

        signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's way to say Ctrl-C.
        results = api.run(
            experiment, set=overrides, only=only or (), where=wanted, out=out, data=data,
            device=device, engine=engine, workers=workers, demo=demo,
        )  # fmt: skip
    _console().print(results)
    typer.echo(f"\nA row for each run: {results.out / 'results.csv'}")
    raise typer.Exit(0 if results.ok else 1)


@app.command()
def plugins(
    name: Annotated[str | None, typer.Argument(help="Show this plugin, or kind, in full.")] = None,
) -> None:
    """List the installed plugins and their options."""
    with _plain_errors():
        from fedaudio.cli.catalogue import describe, overview

        _console().print(describe(name) if name else overview())


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Some locales have no α or ×.
    console = Console()
    # A file or a pipe has no width, and rich's guess of 80 would fold the widest rows.
    return console if console.is_terminal or "COLUMNS" in os.environ else Console(width=110)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        typer.secho(f"Error: {error}", fg="red", err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command continues from the last checkpoint.", err=True)
        raise typer.Exit(130) from None
