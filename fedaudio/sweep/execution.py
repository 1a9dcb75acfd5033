"""Takes one run to its end, keeping its record."""

import time
import traceback
from collections.abc import Callable
from typing import NamedTuple

from filelock import Timeout

from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import UserError
from fedaudio.orchestrator import Diverged, Orchestrator, orchestrate
from fedaudio.progress import progress
from fedaudio.results.checkpoint import Checkpoint
from fedaudio.results.record import Line, RunRecord
from fedaudio.results.tracking import Tracking
from fedaudio.sweep.extension import inherit
from fedaudio.sweep.facts import note_end, note_plan, note_start
from fedaudio.sweep.runs import Run
from fedaudio.sweep.stopping import Stop

CHECKPOINT_SECONDS = 10
_TRAINING_TO_SAVING = 20


class Sweep(NamedTuple):
    """What one command's runs share."""

    table: str
    tracking: Tracking
    stop: Stop


def is_over(record: RunRecord) -> bool:
    """A run that diverged would only diverge again; one that failed is tried again."""
    return record.facts().get("status") in ("finished", "diverged")


def execute(
    run: Run, sweep: Sweep, choice: EngineChoice, after_round: Callable[[], None], wait: bool
) -> bool:
    """Returns False, having done nothing, if another command has the run and it is not to `wait`."""
    record = run.record
    record.folder.mkdir(parents=True, exist_ok=True)
    lock = record.lock()
    try:
        held = lock.acquire(blocking=wait)
    except Timeout:
        return False
    with held:
        if not is_over(record):
            note_plan(run, sweep.table)
            with sweep.tracking.feed(run.split.experiment.trackers, record) as send:
                record.note(**_attempt(run, choice, sweep.stop, send, after_round))
    return True


def _attempt(
    run: Run,
    choice: EngineChoice,
    stop: Stop,
    send: Callable[[list[Line]], None],
    after_round: Callable[[], None],
) -> dict[str, str]:
    """Returns how it ended. Whatever went wrong, the sweep goes on."""
    split = run.split
    try:
        inherit(run)
        data = split.load(run.contents, choice.workers)
        with orchestrate(split.experiment, data, split.seed, choice) as orchestrator:
            note_start(run, orchestrator)
            with progress(str(run), split.experiment.federation.rounds) as advance, stop.deferred():
                finished = _train(orchestrator, run, stop, send, advance, after_round)
    except Diverged as error:
        return {"status": "diverged", "message": f"{error}; a lower client.lr may help"}
    except (UserError, OSError) as error:
        return {"status": "failed", "message": str(error)}
    except Exception as error:
        log = run.record.folder / "error.txt"
        log.write_text(traceback.format_exc(), encoding="utf-8")
        return {"status": "failed", "message": f"{type(error).__name__}: {error} (traceback in {log})"}
    return {"status": "finished" if finished else "unfinished"}


def _train(
    orchestrator: Orchestrator,
    run: Run,
    stop: Stop,
    send: Callable[[list[Line]], None],
    advance: Callable[[float], None],
    after_round: Callable[[], None],
) -> bool:
    """Returns False if it was stopped early."""
    checkpoint = Checkpoint(run.record, orchestrator.federation)
    lines = checkpoint.restore()
    send(lines)
    advance(len(lines))
    rounds, saved_at = orchestrator.experiment.federation.rounds, time.monotonic()
    unsent: list[Line] = []
    saving = 0.0
    began = saved_at - (lines[-1]["seconds"] if lines else 0)
    for number in range(len(lines) + 1, rounds + 1):
        try:
            logged = orchestrator.run_round(number)
        except Diverged:
            send(unsent)
            raise
        now, stopping = time.monotonic(), stop.requested
        # Where there is much state to save, less often; but a kill never loses more than a minute.
        interval = min(max(CHECKPOINT_SECONDS, _TRAINING_TO_SAVING * saving), 3 * CHECKPOINT_SECONDS)
        due = number == rounds or stopping or now - saved_at >= interval
        unsent.append({"round": number, "seconds": round(now - began, 4), **logged})
        run.record.append(unsent[-1], durably=due)
        if number == rounds:
            note_end(run, orchestrator)
        if due:
            checkpoint.save(number)
            run.record.note(saved_rounds=number)
            send(unsent)
            unsent, saved_at = [], time.monotonic()
            saving = saved_at - now
        advance(1)
        after_round()
        if stopping:
            return number == rounds
    return True
