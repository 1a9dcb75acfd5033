"""`fedaudio.run`, which the command line calls too."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import Unavailable, UserError
from fedaudio.experiment.table import load_table
from fedaudio.progress import progress, say
from fedaudio.results.listing import write_results
from fedaudio.results.outcome import Outcome
from fedaudio.results.sweep import Results
from fedaudio.results.tracking import Tracking
from fedaudio.sweep.execution import execute, is_over
from fedaudio.sweep.plan import PlannedCell, data_folder, plan, problem_lines
from fedaudio.sweep.runs import Run, identify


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
) -> Results:
    """Run a file, a shipped benchmark by name, or a mapping with a file's keys, as `fedaudio run` does.

    `set` and `where` take dotted keys; a list in `where` means any of its values. Raises UserError if
    the settings are wrong or nothing can run. A run that fails or diverges shows in the results.
    """
    table = load_table(experiment, set, only, where, demo)
    choice = EngineChoice(engine, device, workers)
    folder = Path(out or Path("results", table.name)).expanduser().absolute()
    planned = plan(table, data_folder(data), download=True)
    runs = identify(planned, folder, choice.workers)
    if not runs:
        raise _nothing_to_run(planned)
    for line in problem_lines(planned):
        say(f"Leaving out {line}", "yellow")
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write results to {folder}: {error.strerror}.") from error
    try:
        _execute_all(runs, table.name, choice)
    finally:
        write_results(folder, {each.record for each in runs})
    return Results(table.title, folder, [_outcome(each, runs) for each in planned])


def _nothing_to_run(planned: list[PlannedCell]) -> UserError:
    lines = ["Nothing can be run.", *problem_lines(planned)]
    if all(isinstance(problem, Unavailable) for each in planned for problem in each.problems):
        lines.append("Name the corpora's folder with --data, or add --demo to rehearse on synthetic audio.")
        return Unavailable("\n".join(lines))
    return UserError("\n".join(lines))


def _execute_all(runs: list[Run], table: str, choice: EngineChoice) -> None:
    distinct = {each.record: each for each in reversed(runs)}
    waiting = [each for each in runs if distinct[each.record] is each and not is_over(each.record)]
    if done := len(distinct) - len(waiting):
        say(f"{done} of {len(distinct)} runs ended earlier, and are not repeated.")
    # Runs that share features go together, so that the cache's cap never makes a set be computed twice.
    by_features: dict[str, list[Run]] = {}
    for each in waiting:
        by_features.setdefault(each.split.extractions["train"].key(each.contents), []).append(each)
    waiting = [each for group in by_features.values() for each in group]

    work = sum(_work_a_round(each) * _rounds_left(each) for each in waiting)
    with closing(Tracking()) as tracking, progress(f"All {len(waiting)} runs", work) as advance:
        for number, each in enumerate(waiting, 1):
            execute(each, table, choice, tracking, functools.partial(advance, _work_a_round(each)))
            summary = each.record.summary()
            if summary["status"] == "finished":
                say(f"[{number}/{len(waiting)}] {each}: final {summary['metric']} {summary['final']:.2%}")
            else:
                message = each.record.facts()["message"]
                say(f"[{number}/{len(waiting)}] {each}: {summary['status']}: {message}", "red")


def _rounds_left(run: Run) -> int:
    return run.split.experiment.federation.rounds - len(run.record.rounds())


def _work_a_round(run: Run) -> float:
    """In clips, roughly: for the estimate of the time left."""
    experiment, population = run.split.experiment, run.split.population
    share = experiment.federation.cohort_size(population) / population
    return len(run.split.owners) * share * experiment.client.epochs


def _outcome(planned: PlannedCell, runs: list[Run]) -> Outcome:
    records = {(each.split.fold, each.split.seed): each.record for each in runs if each.cell is planned.cell}
    return Outcome(planned.cell, planned.corpus, records, next(iter(planned.problems), None))
