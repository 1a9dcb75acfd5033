"""Runs side by side, whose clients share each call to their engine.

An algorithm's round is ordinary code, so each run is a greenlet that pauses in `train`. Only one runs at a
time, in a fixed order, and a job's result does not depend on the others in its call.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from greenlet import getcurrent, greenlet

from fedaudio.engines.base import Engine, Trained
from fedaudio.training.job import LocalJob


class Request(NamedTuple):
    engine: Engine
    jobs: Sequence[LocalJob]


class _Run(greenlet):
    request: Request


def train(engine: Engine, jobs: Sequence[LocalJob]) -> Trained:
    """`engine.train`, together with the other runs if there are any."""
    run: Any = getcurrent()
    with torch.enable_grad():  # The mode is the thread's, so a run must not hand its own on.
        if not isinstance(run, _Run):
            return engine.train(jobs)
        run.request = Request(engine, jobs)
        assert run.parent is not None
        return run.parent.switch()


def run_together(runs: Iterable[Callable[[], None]], has_room: Callable[[list[Request]], bool]) -> None:
    """Starts the next run whenever those in progress leave room for it."""
    unstarted, paused = iter(runs), list[_Run]()
    try:
        while True:
            paused = [run for run in paused if not run.dead]
            if (not paused or has_room([run.request for run in paused])) and (start := next(unstarted, None)):
                paused.append(_Run(start))
                paused[-1].switch()
            elif paused:
                for engine in dict.fromkeys(run.request.engine for run in paused):
                    _serve([run for run in paused if run.request.engine is engine])
            else:
                return
    finally:
        for run in paused:
            run.throw()


def _serve(runs: list[_Run]) -> None:
    try:
        trained = runs[0].request.engine.train([job for run in runs for job in run.request.jobs])
    except Exception as error:
        if len(runs) == 1:
            runs[0].throw(error)
            return
    else:
        ends = itertools.accumulate([len(run.request.jobs) for run in runs], initial=0)
        for run, (start, stop) in zip(runs, itertools.pairwise(ends), strict=True):
            run.switch(trained.rows(start, stop))
        return
    for run in runs:  # So that only the run at fault fails.
        _serve([run])
