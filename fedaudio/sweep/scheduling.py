"""Takes a sweep's runs in a good order, as many at once as their engine has room for."""

import functools
import itertools
from contextlib import closing

from fedaudio.engines.choice import EngineChoice
from fedaudio.engines.together import run_together
from fedaudio.orchestrator import isolated
from fedaudio.progress import progress, say
from fedaudio.sweep.execution import Sweep, execute, is_over
from fedaudio.sweep.runs import Run


def execute_all(waiting: list[Run], sweep: Sweep, choice: EngineChoice) -> None:
    taken, ended = list[Run](), itertools.count(1)

    def attempt(run: Run, wait: bool = False) -> None:
        if sweep.stop.requested:
            return
        if execute(run, sweep, choice, functools.partial(advance, work_a_round(run)), wait):
            announce(run, f"[{next(ended)}/{len(waiting)}]")
        else:
            taken.append(run)

    work = sum(work_a_round(run) * _rounds_left(run) for run in waiting)
    with closing(choice), isolated(), progress(f"All {len(waiting)} runs", work) as advance:
        run_together((functools.partial(attempt, run) for run in waiting), choice.has_room)
        # Only now, holding no run: two commands could otherwise wait for each other.
        for run in taken:
            sweep.stop.raise_if_requested()
            say(f"Waiting for another command, which has {run}.")
            attempt(run, wait=True)


def still_to_do(runs: list[Run]) -> list[Run]:
    distinct = {each.record: each for each in reversed(runs)}
    waiting = [each for each in runs if distinct[each.record] is each and not is_over(each.record)]
    if done := len(distinct) - len(waiting):
        say(f"{done} of {len(distinct)} runs ended earlier, and are not repeated.")
    # Runs that share features go together, so that the cache's cap never makes a set be computed twice.
    by_features: dict[str, list[Run]] = {}
    for each in waiting:
        by_features.setdefault(each.split.extractions["train"].key(each.contents), []).append(each)
    return [each for group in by_features.values() for each in group]


def announce(run: Run, count: str) -> None:
    summary = run.record.summary()
    if summary["status"] == "finished":
        say(f"{count} {run}: final {summary['metric']} {summary['final']:.2%}")
    elif summary["status"] != "unfinished":
        say(f"{count} {run}: {summary['status']}: {run.record.facts()['message']}", "red")


def _rounds_left(run: Run) -> int:
    return run.split.experiment.federation.rounds - run.record.facts().get("saved_rounds", 0)


def work_a_round(run: Run) -> float:
    """In clips, roughly: for the estimate of the time left."""
    experiment, population = run.split.experiment, run.split.population
    share = experiment.federation.cohort_size(population) / population
    return len(run.split.owners) * share * experiment.client.epochs
