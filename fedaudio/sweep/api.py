"""`fedaudio.run`, which the command line calls too."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from fedaudio.components.files import data_folder
from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import Unavailable, UserError
from fedaudio.experiment.table import load_table
from fedaudio.progress import say
from fedaudio.results.listing import write_results
from fedaudio.results.reading import read_results
from fedaudio.results.sweep import Results
from fedaudio.results.tracking import Tracking
from fedaudio.sweep.plan import PlannedCell, plan, problem_lines
from fedaudio.sweep.rows import enrol_all
from fedaudio.sweep.runs import identify
from fedaudio.sweep.scheduling import execute_all


def run(
    experiment: str | Path | Mapping[str, Any],
    *,
    set: Mapping[str, Any] | None = None,
    only: str | Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    data: str | Path | None = None,
    device: str = "auto",
    engine: str = "auto",
    workers: int | None = None,
    demo: bool = False,
    report: bool | None = None,
) -> Results:
    """Run a file, a shipped benchmark by name, or a mapping with a file's keys, as `fedaudio run` does.

    `set` and `where` take dotted keys; a list in `where` means any of its values. Raises UserError if
    the settings are wrong or nothing can run. A run that fails or diverges shows in the results.
    The folder's report is written at the end, unless `report` is False or $FEDAUDIO_REPORT is 0.
    """
    table = load_table(experiment, set, only, where, demo)
    choice = EngineChoice(engine, device, workers)
    folder = Path(out or Path("results", table.name)).expanduser().absolute()
    planned = plan(table, data_folder(data))
    runs = identify(planned, folder, choice.workers)
    if not runs:
        raise _nothing_to_run(planned)
    for line in problem_lines(planned):
        say(f"Leaving out {line}", "yellow")
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write results to {folder}: {error.strerror}.") from error
    outcomes = enrol_all(table, planned, runs)
    wanted = os.environ.get("FEDAUDIO_REPORT") != "0" if report is None else report
    # Trackers are waited for last, so that one that hangs keeps no file from being written.
    with closing(Tracking(folder, [each.cell.experiment.trackers for each in runs])) as tracking:
        try:
            execute_all(runs, table.name, choice, tracking)
        finally:
            write_results(folder, {each.record for each in runs})
        return Results(table.title, folder, outcomes, _report(folder) if wanted else None)


def _report(folder: Path) -> Path | None:
    try:
        return read_results(folder).report()
    except Exception as error:
        say(f"The runs are saved, but no report was made: {error}. Try `fedaudio report`.", "yellow")
        return None


def _nothing_to_run(planned: list[PlannedCell]) -> UserError:
    lines = ["Nothing can be run.", *problem_lines(planned)]
    if all(isinstance(problem, Unavailable) for each in planned for problem in each.problems):
        lines.append("Name the corpora's folder with --data, or add --demo to rehearse on synthetic audio.")
        return Unavailable("\n".join(lines))
    return UserError("\n".join(lines))
