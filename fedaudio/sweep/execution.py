"""Takes one run to its end, keeping its record."""

import time
import traceback
import uuid
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from filelock import FileLock, Timeout

from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import UserError
from fedaudio.orchestrator import Diverged, Orchestrator, orchestrate
from fedaudio.progress import progress, say
from fedaudio.results.record import Line, RunRecord
from fedaudio.results.tracking import Tracking
from fedaudio.sweep.runs import Run

CHECKPOINT_SECONDS = 10


def is_over(record: RunRecord) -> bool:
    """A run that diverged would only diverge again; one that failed is tried again."""
    return record.facts().get("status") in ("finished", "diverged")


def execute(
    run: Run, table: str, choice: EngineChoice, tracking: Tracking, after_round: Callable[[], None]
) -> None:
    record = run.record
    record.folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(record.folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command, which is running {run}.")
        lock.acquire()
    try:
        if is_over(record):
            return
        record.begin(run.config, _facts(run, table))
        with tracking.feed(run.split.experiment.trackers, record) as send:
            record.note(**_attempt(run, choice, send, after_round))
    finally:
        lock.release()


def _attempt(
    run: Run, choice: EngineChoice, send: Callable[[list[Line]], None], after_round: Callable[[], None]
) -> dict[str, str]:
    """Returns how it ended. Whatever went wrong, the sweep goes on."""
    split = run.split
    try:
        data = split.load(run.contents, choice.workers)
        with orchestrate(split.experiment, data, split.seed, choice) as orchestrator:
            run.record.note(engine=orchestrator.engine.name, device=choice.device, **split.label_errors())
            with progress(str(run), split.experiment.federation.rounds) as advance:
                _train(orchestrator, run.record, send, advance, after_round)
    except Diverged as error:
        return {"status": "diverged", "message": f"{error}; a lower client.lr may help"}
    except (UserError, OSError) as error:
        return {"status": "failed", "message": str(error)}
    except Exception as error:
        log = run.record.folder / "error.txt"
        log.write_text(traceback.format_exc(), encoding="utf-8")
        return {"status": "failed", "message": f"{type(error).__name__}: {error} (traceback in {log})"}
    return {"status": "finished"}


def _train(
    orchestrator: Orchestrator,
    record: RunRecord,
    send: Callable[[list[Line]], None],
    advance: Callable[[float], None],
    after_round: Callable[[], None],
) -> None:
    saved, lines = record.rewind()
    if saved:
        orchestrator.federation.load_state_dict(saved)
    send(lines)
    advance(len(lines))
    rounds, saved_at = orchestrator.experiment.federation.rounds, time.monotonic()
    unsent: list[Line] = []
    began = saved_at - (lines[-1]["seconds"] if lines else 0)
    for number in range(len(lines) + 1, rounds + 1):
        try:
            logged = orchestrator.run_round(number)
        except Diverged:
            send(unsent)
            raise
        unsent.append({"round": number, "seconds": round(time.monotonic() - began, 4), **logged})
        record.append(unsent[-1])
        if number == rounds or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            record.save_checkpoint(number, orchestrator.federation.state_dict())
            send(unsent)
            unsent, saved_at = [], time.monotonic()
        advance(1)
        after_round()


def _facts(run: Run, table: str) -> dict[str, Any]:
    experiment, corpus = run.split.experiment, run.split.corpus
    return {
        "status": "unfinished",
        "message": None,
        "uuid": run.record.facts().get("uuid") or uuid.uuid4().hex,
        "table": table,
        "setting": run.cell.label,
        "metric": corpus.metric,
        "synthetic": experiment.dataset.synthetic,
        "partial": corpus.partial,
        "classes": list(corpus.classes),
        "clients": run.split.population,
        "noise": {name: model.describe(len(corpus.classes)) for name, model in experiment.noise.items()},
        "contents": run.contents,
        "versions": {package: version(package) for package in ("fedaudio", "torch", "lightning", "numba")},
    }
