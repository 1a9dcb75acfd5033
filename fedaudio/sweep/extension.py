"""A run with more rounds starts from a copy of a shorter one, which stays as it is."""

from contextlib import suppress
from typing import Any

from filelock import Timeout

from fedaudio.errors import UserError
from fedaudio.progress import say
from fedaudio.results.checkpoint import CHECKPOINT, copy_checkpoint, read_checkpoint
from fedaudio.results.record import Line, RunRecord
from fedaudio.sweep.facts import RAN_ON
from fedaudio.sweep.runs import Run


def inherit(run: Run) -> None:
    """Where no shorter run is usable, this one starts from round 1, and ends the same."""
    if (run.record.folder / CHECKPOINT).exists():
        return
    for shorter in run.shorter():
        with suppress(Timeout, UserError), shorter.lock().acquire(blocking=False):
            if _copied(shorter, run):
                return


def _copied(shorter: RunRecord, run: Run) -> bool:
    saved, facts = read_checkpoint(shorter), shorter.facts()
    if not saved or saved["saw_total"]:
        return False
    lines = shorter.rounds(saved["round"])
    if saved["round"] % run.split.experiment.federation.eval_every:
        lines[-1] = _without_scores(lines[-1])  # It was scored only for being the last.
    provenance: dict[str, Any] = {key: facts[key] for key in (*RAN_ON, "earlier")}
    run.record.note(continues=shorter.id, **provenance)
    run.record.replace_rounds(lines)
    copy_checkpoint(saved, shorter, run.record)
    say(f"{run}: continuing from round {saved['round']} of a shorter run.")
    return True


def _without_scores(line: Line) -> Line:
    scores = {f"{side}/{name}" for side in ("test", "validation") for name in ("loss", "accuracy", "f1")}
    return {key: value for key, value in line.items() if key not in scores}
