"""What a run's record says of it, beside its settings and its rounds."""

import uuid
from importlib.metadata import version
from typing import Any

from fedaudio.orchestrator import Orchestrator
from fedaudio.sweep.runs import Run


def note_plan(run: Run, table: str) -> None:
    """Before its features are made."""
    run.record.begin(run.config, _facts(run, table))


def note_start(run: Run, orchestrator: Orchestrator) -> None:
    engine, segments = orchestrator.engine, run.split.corpus.segments
    run.record.note(
        engine=engine.name,
        device=engine.device,
        width=orchestrator.data.train.width,
        segments=segments and vars(segments),
        **run.split.label_errors(),
    )


def note_end(run: Run, orchestrator: Orchestrator) -> None:
    """After the last round, and before its checkpoint."""
    run.record.save_weights(orchestrator.evaluated)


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
