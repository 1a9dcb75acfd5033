"""`fedaudio data`: getting corpora and weights, and seeing that they are whole."""

from typing import TYPE_CHECKING, Annotated

import typer

from fedaudio.cli.common import Assignments, Data, Only, console, parse_set, plain_errors

if TYPE_CHECKING:
    from fedaudio.experiment.table import Table

app = typer.Typer(help="List, download and check corpora and pretrained weights.", no_args_is_help=True)

Names = Annotated[
    list[str],
    typer.Argument(metavar="NAME...", help="A name from `fedaudio data list`, or an experiment: table4..."),
]


@app.command("list")
def list_(data: Data = None) -> None:
    """Show what can be downloaded, and what is here."""
    with plain_errors():
        from fedaudio.components.files import data_folder
        from fedaudio.sweep.inventory import inventory

        console().print(inventory(data_folder(data)))


@app.command()
def download(names: Names, assignments: Assignments = None, only: Only = None, data: Data = None) -> None:
    """Fetch a corpus, some weights, or all that an experiment needs, into the data folder."""
    with plain_errors():
        from fedaudio.components.files import data_folder
        from fedaudio.sweep.inventory import stock

        try:
            done = [stock(table, data_folder(data)) for table in _tables(names, assignments, only)]
        except KeyboardInterrupt:
            typer.echo("Stopped. The same command keeps the files that arrived whole.", err=True)
            raise typer.Exit(130) from None
    raise typer.Exit(0 if all(done) else 1)


@app.command()
def check(
    names: Names,
    assignments: Assignments = None,
    only: Only = None,
    data: Data = None,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: one a core.")] = None,
) -> None:
    """Read every file, and name those that are missing or damaged. It uses no network."""
    with plain_errors():
        from fedaudio.components.files import data_folder
        from fedaudio.sweep.inventory import findings
        from fedaudio.workers import Workers

        all_well = True
        for table in _tables(names, assignments, only):
            for finding in findings(table, data_folder(data), Workers(workers)):
                console().print(finding.text, markup=False, emoji=False, highlight=False, soft_wrap=True)
                all_well &= finding.well
    raise typer.Exit(0 if all_well else 1)


def _tables(names: list[str], assignments: list[str] | None, only: list[str] | None) -> list["Table"]:
    from fedaudio.sweep.inventory import table_named

    overrides = parse_set(assignments)
    return [table_named(name, overrides, only or ()) for name in names]
