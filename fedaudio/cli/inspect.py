from pathlib import Path
from typing import Annotated, Any

import typer

from fedaudio.cli.common import console, option, plain_errors
from fedaudio.cli.data import Assignments, Data, Only


def inspect(
    experiment: Annotated[
        str,
        typer.Argument(metavar="FILE_OR_NAME", help="A TOML file, or a shipped one: quickstart, table4..."),
    ],
    assignments: Assignments = None,
    only: Only = None,
    where: Annotated[
        list[str] | None, option("--where", "KEY=VALUE", "Keep these cells, and their baselines.")
    ] = None,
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
        from fedaudio.experiment.draft import parse_assignment, user_path
        from fedaudio.experiment.table import load_table
        from fedaudio.inspection.show import distinct_cells, show

        overrides = dict(parse_assignment(text, "--set") for text in assignments or ())
        wanted: dict[str, list[Any]] = {}
        for key, value in (parse_assignment(text, "--where") for text in where or ()):
            wanted.setdefault(key, []).append(value)
        table = load_table(experiment, overrides, only or (), wanted, demo)
        folder = user_path(out or Path("results", table.name, "inspect"))
        cells, screen = distinct_cells(table, data_folder(data), folder), console()
        for part in show(cells, folder, clip):
            screen.print(part)
    wrong = any(not isinstance(problem, Unavailable) for each in cells for problem in each.problems)
    raise typer.Exit(1 if wrong or all(each.problems for each in cells) else 0)
