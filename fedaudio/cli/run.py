import os
import select
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedaudio.cli.common import (
    Assignments,
    Data,
    Experiment,
    Only,
    Where,
    console,
    option,
    parse_set,
    parse_where,
    plain_errors,
)
from fedaudio.errors import Unavailable
from fedaudio.offline import no_network

if TYPE_CHECKING:
    from fedaudio.experiment.table import Table

SECONDS_TO_ANSWER = 60


def run(
    experiment: Experiment,
    assignments: Assignments = None,
    only: Only = None,
    where: Where = None,
    out: Annotated[Path | None, option("--out", "DIR", "Where results go. Default: results/NAME.")] = None,
    data: Data = None,
    device: Annotated[str, option("--device", "NAME", "auto (the default), cpu or cuda.")] = "auto",
    engine: Annotated[
        str, option("--engine", "NAME", "auto (the default), reference, processes or cohort.")
    ] = "auto",
    workers: Annotated[int | None, option("--workers", "N", "Processes. Default: one a core.")] = None,
    ray: Annotated[
        str | None,
        option("--ray", "ADDRESS", "Spread the runs over a Ray cluster: HOST:PORT, auto or local."),
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Make no network call.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs and what they need.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Rehearse in miniature on synthetic audio.")] = False,
    no_report: Annotated[bool, typer.Option("--no-report", help="Do not write the page of plots.")] = False,
) -> None:
    """Run an experiment, or a table of them, and print the results."""
    from fedaudio.workers import Workers, imported_for_good

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's way to say Ctrl-C.
    with plain_errors(), ExitStack() as stack:
        if offline:
            stack.enter_context(no_network())  # Before the workers start, so that it holds for them too.
        with imported_for_good():
            in_workers = (
                not (dry_run or ray) and engine in ("auto", "processes") and (workers is None or workers > 0)
            )
            if in_workers and (device == "cpu" or not _may_have_a_gpu()):
                stack.enter_context(Workers(workers).started_early())
            from fedaudio.components.files import data_folder
            from fedaudio.engines.choice import check_options
            from fedaudio.experiment.table import load_table
            from fedaudio.sweep import api

        overrides, wanted = parse_set(assignments), parse_where(where)

        check_options(engine, device, workers)
        if dry_run:
            _preview(load_table(experiment, overrides, only or (), wanted, demo), data_folder(data))
        if not offline and _at_a_terminal():
            _offer_downloads(load_table(experiment, overrides, only or (), wanted, demo), data_folder(data))

        results = api.run(
            experiment, set=overrides, only=only or (), where=wanted, out=out, data=data,
            device=device, engine=engine, workers=workers, ray=ray, offline=offline, demo=demo,
            report=False if no_report else None,
        )  # fmt: skip
    console().print(results)
    typer.echo(f"\nA row for each run: {results.out / 'results.csv'}")
    if results.page:
        typer.echo(f"Tables and plots: {results.page}")
    raise typer.Exit(0 if results.ok else 1)


def _may_have_a_gpu() -> bool:
    """Asking torch would hold the workers back for seconds, and a wrong guess only delays them."""
    return bool(shutil.which("nvidia-smi"))


def _preview(table: "Table", data: Path) -> None:
    from fedaudio.sweep.plan import plan
    from fedaudio.sweep.preview import preview

    planned = plan(table, data)
    console().print(preview(table.title, planned))
    problems = [problem for each in planned for problem in each.problems]
    raise typer.Exit(0 if all(isinstance(problem, Unavailable) for problem in problems) else 1)


def _offer_downloads(table: "Table", data: Path) -> None:
    from fedaudio.sweep.fetching import fetch_all
    from fedaudio.sweep.plan import find, wanted

    if downloads := wanted(find(table, data)):
        lines = [f"{table.name} lacks:", *(f"  {download}" for download in downloads), f"Fetch into {data}?"]
        if _confirm("\n".join(lines)):
            fetch_all(downloads, data)


def _at_a_terminal() -> bool:
    """A background job is not: reading from its terminal would stop it."""
    try:
        return sys.stdout.isatty() and sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    except (OSError, AttributeError):  # Standard input is no terminal, or the system has no such calls.
        return False


def _confirm(question: str) -> bool:
    """No, unless someone says yes. A job under tmux or `ssh -t` has a terminal that nobody types into."""
    typer.echo(f"{question} [y/N] ", nl=False, err=True)
    if not select.select([sys.stdin], [], [], SECONDS_TO_ANSWER)[0]:
        typer.echo(f"\nNo answer in {SECONDS_TO_ANSWER} s, so nothing is fetched.", err=True)
        return False
    return sys.stdin.readline().strip().lower() in ("y", "yes")
