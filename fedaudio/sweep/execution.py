"""Takes one run to its end, keeping its record."""

import time
import traceback
from collections.abc import Callable

from filelock import FileLock, Timeout

from fedaudio.engines.choice import EngineChoice
from fedaudio.errors import UserError
from fedaudio.orchestrator import Diverged, Orchestrator, orchestrate
from fedaudio.progress import progress
from fedaudio.results.checkpoint import Checkpoint
from fedaudio.results.record import Line, RunRecord
from fedaudio.results.tracking import Tracking
from fedaudio.sweep.facts import note_end, note_plan, note_start
from fedaudio.sweep.runs import Run

CHECKPOINT_SECONDS = 10
_TRAINING_TO_SAVING = 20


def is_over(record: RunRecord) -> bool:
    """A run that diverged would only diverge again; one that failed is tried again."""
    return record.facts().get("status") in ("finished", "diverged")


def execute(
    run: Run,
    table: str,
    choice: EngineChoice,
    tracking: Tracking,
    after_round: Callable[[], None],
    wait: bool,
) -> bool:
    """Returns False, having done nothing, if another command has the run and it is not to `wait`."""
    record = run.record
    record.folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(record.folder / ".lock")
    try:
        held = lock.acquire(blocking=wait)
    except Timeout:
        return False
    with held:
        if not is_over(record):
            note_plan(run, table)
            with tracking.feed(run.split.experiment.trackers, record) as send:
                record.note(**_attempt(run, choice, send, after_round))
    return True


def _attempt(
    run: Run, choice: EngineChoice, send: Callable[[list[Line]], None], after_round: Callable[[], None]
) -> dict[str, str]:
    """Returns how it ended. Whatever went wrong, the sweep goes on."""
    split = run.split
    try:
        data = split.load(run.contents, choice.workers)
        with orchestrate(split.experiment, data, split.seed, choice) as orchestrator:
            note_start(run, orchestrator)
            with progress(str(run), split.experiment.federation.rounds) as advance:
                _train(orchestrator, run, send, advance, after_round)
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
    run: Run,
    send: Callable[[list[Line]], None],
    advance: Callable[[float], None],
    after_round: Callable[[], None],
) -> None:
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
        unsent.append({"round": number, "seconds": round(time.monotonic() - began, 4), **logged})
        run.record.append(unsent[-1])
        if number == rounds:
            note_end(run, orchestrator)
        # Where there is much state to save, less often; but a kill never loses more than a minute.
        interval, now = (
            min(max(CHECKPOINT_SECONDS, _TRAINING_TO_SAVING * saving), 6 * CHECKPOINT_SECONDS),
            time.monotonic(),
        )
        if number == rounds or now - saved_at >= interval:
            checkpoint.save(number, final=number == rounds)
            send(unsent)
            unsent, saved_at = [], time.monotonic()
            saving = saved_at - now
        advance(1)
        after_round()
