from pathlib import Path
from typing import Annotated, Any

import typer

from fedaudio.cli.common import Where, console, option, parse_where, plain_errors
from fedaudio.errors import UserError


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders of results.")],
    out: Annotated[
        Path | None, option("--out", "DIR", "Default: DIR/report; for several, comparison in the first.")
    ] = None,
    only: Annotated[list[str] | None, option("--only", "DATASET", "Keep this dataset. Repeatable.")] = None,
    where: Where = None,
    rows: Annotated[list[str] | None, option("--rows", "KEY,...", "Name the rows by these keys.")] = None,
    columns: Annotated[str | None, option("--columns", "KEY", "A column for each of its values.")] = None,
    measures: Annotated[
        list[str] | None,
        option(
            "--measures",
            "NAME,...",
            "Of final, validated, last10, best, drop, gain, rounds, cost, epsilon, paper.",
        ),
    ] = None,
    baseline: Annotated[
        str | None, option("--baseline", "LABEL", "Compare with this row, or with those that have KEY=VALUE.")
    ] = None,
    names: Annotated[
        list[str] | None, option("--name", "OLD=NEW", "Rename a label, dataset, key or value. Repeatable.")
    ] = None,
    against: Annotated[
        str, option("--against", "AXIS", "rounds (the default), updates or bytes.")
    ] = "rounds",
    title: Annotated[str | None, option("--title", "TEXT", "Default: the tables' own.")] = None,
) -> None:
    """Make tables and plots from finished or unfinished runs."""
    with plain_errors():
        from fedaudio.results.reading import read_results

        results = read_results(*folders).view(
            only=only or (), where=parse_where(where), rows=rows or (), columns=columns,
            measures=measures or (), baseline=baseline, names=dict(map(_renaming, names or ())), title=title,
        )  # fmt: skip
        page = results.report(out or (results.out / "comparison" if folders[1:] else None), against=against)
        console().print(results)
    typer.echo(f"\nTables and plots: {page}")


def dashboard(
    source: Annotated[
        str, typer.Argument(metavar="DIR_OR_TABLE", help="A folder of results, a TOML file, or table4...")
    ],
    project: Annotated[str | None, option("--project", "NAME", "Default: trackers.wandb.project.")] = None,
    entity: Annotated[
        str | None, option("--entity", "NAME", "Default: trackers.wandb.entity, or yours.")
    ] = None,
) -> None:
    """Save a W&B workspace for a table: a section a corpus, with each setting's curve and spread."""
    with plain_errors():
        import os

        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        from fedaudio.results.dashboard import publish

        tables, trackers = _tables(source)
        own = trackers.get("wandb", {})
        for table, corpora in tables.items():
            chosen = entity or own.get("entity"), project or own.get("project", "fedaudio")
            typer.echo(f"{table}: {publish(table, list(dict.fromkeys(corpora)), *chosen)}")


def _tables(source: str) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The corpora of each table, and the trackers' options."""
    if Path(source).is_dir():
        from fedaudio.results.reading import read_results

        results, tables = read_results(source), dict[str, list[str]]()
        for outcome in results.outcomes:
            tables.setdefault(outcome.setting.table, []).append(outcome.setting.corpus)
        return tables, next((record.config()["trackers"] for record in results.records), {})

    from fedaudio.experiment.table import load_table

    table = load_table(source)
    return {table.name: [cell.corpus for cell in table.cells]}, table.cells[0].experiment.settings()[
        "trackers"
    ]


def _renaming(text: str) -> tuple[str, str]:
    """Either side may hold an equals sign if the one between them has spaces around it."""
    old, _, new = (part.strip() for part in text.rpartition(" = " if " = " in text else "="))
    if not (old and new):
        raise UserError(f"--name takes OLD=NEW, as in fedavg=FedAvg, not {text!r}.")
    return old, new
