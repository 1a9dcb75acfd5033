from pathlib import Path
from typing import Annotated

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


def inspect(
    experiment: Experiment,
    assignments: Assignments = None,
    only: Only = None,
    where: Where = None,
    out: Annotated[
        Path | None, option("--out", "DIR", "Where the files go. Default: results/NAME/inspect.")
    ] = None,
    data: Data = None,
    clip: Annotated[str | None, option("--clip", "ID", "The clip to draw and write out.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="In miniature, on synthetic audio.")] = False,
) -> None:
    """Show who holds what, and what the noise does to it, before any training."""
    with plain_errors():
        from fedaudio.components.files import data_folder
        from fedaudio.errors import Unavailable
        from fedaudio.experiment.draft import user_path
        from fedaudio.experiment.table import load_table
        from fedaudio.inspection.show import distinct_cells, show

        overrides, wanted = parse_set(assignments), parse_where(where)
        table = load_table(experiment, overrides, only or (), wanted, demo)
        folder = user_path(out or Path("results", table.name, "inspect"))
        cells, screen = distinct_cells(table, data_folder(data), folder), console()
        for part in show(cells, folder, clip):
            screen.print(part)
    wrong = any(not isinstance(problem, Unavailable) for each in cells for problem in each.problems)
    raise typer.Exit(1 if wrong or all(each.problems for each in cells) else 0)
