"""`fedaudio.run`, which the command line calls too."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any

from fedaudio.components.files import data_folder
from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import Unavailable, UserError
from fedaudio.experiment.table import load_table
from fedaudio.offline import no_network
from fedaudio.progress import say
from fedaudio.results.listing import write_results
from fedaudio.results.reading import read_results
from fedaudio.results.sweep import Results
from fedaudio.results.tracking import Tracking
from fedaudio.sweep.cluster import connected, execute_on_ray
from fedaudio.sweep.execution import Sweep
from fedaudio.sweep.plan import PlannedCell, plan, problem_lines
from fedaudio.sweep.preflight import check_disks, vetted
from fedaudio.sweep.rows import enrol_all
from fedaudio.sweep.runs import Run, identify
from fedaudio.sweep.scheduling import execute_all, still_to_do
from fedaudio.sweep.stopping import Stop
from fedaudio.workers import Workers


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
    ray: str | None = None,
    offline: bool = False,
    demo: bool = False,
    report: bool | None = None,
) -> Results:
    """Run a file, a shipped benchmark by name, or a mapping with a file's keys, as `fedaudio run` does.

    `set` and `where` take dotted keys; a list in `where` means any of its values. Raises UserError if
    the settings are wrong or nothing can run. A run that fails or diverges shows in the results.
    The folder's report is written at the end, unless `report` is False or $FEDAUDIO_REPORT is 0.
    """
    with ExitStack() as stack:
        stack.enter_context(no_network() if offline else nullcontext())
        stack.enter_context((stop := Stop()).listening())
        table = load_table(experiment, set, only, where, demo)
        # On a cluster it is the nodes that need a GPU, and `workers` counts their cores.
        choice = EngineChoice(engine, "cpu" if ray and device == "cuda" else device, workers)
        folder = Path(out or Path("results", table.name)).expanduser().absolute()
        planned = plan(table, data_folder(data))
        stack.enter_context(connected(ray) if ray else nullcontext())
        here = (Workers(), None) if ray not in (None, "local") else (choice.workers, choice.device)
        runs, waiting = _prepared(planned, folder, *here)
        outcomes = enrol_all(table, planned, runs)
        # Trackers are waited for last, so that one that hangs keeps no file from being written.
        tracking = Tracking(folder, [each.cell.experiment.trackers for each in runs])
        sweep = Sweep(table.name, stack.enter_context(closing(tracking)), stop)
        try:
            if ray:
                execute_on_ray(waiting, sweep, engine, device, workers)
            else:
                execute_all(waiting, sweep, choice)
        finally:
            write_results(folder, {each.record for each in runs})
        stop.raise_if_requested()
        wanted = os.environ.get("FEDAUDIO_REPORT") != "0" if report is None else report
        return Results(table.title, folder, outcomes, _report(folder) if wanted else None)


def _prepared(
    planned: list[PlannedCell], folder: Path, workers: Workers, device: str | None
) -> tuple[list[Run], list[Run]]:
    """The runs of the cells that can run, and those of them that have not ended."""
    runs = identify(planned, folder, workers)
    sized = vetted(planned, still_to_do(runs), workers, device)
    refused = {each.cell for each in planned if each.problems}
    if not (runs := [each for each in runs if each.cell not in refused]):
        raise _nothing_to_run(planned)
    for line in problem_lines(planned):
        say(f"Leaving out {line}", "yellow")
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write results to {folder}: {error.strerror}.") from error
    check_disks(sized, folder, with_features=device is not None)
    return runs, [each for each, _ in sized]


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
