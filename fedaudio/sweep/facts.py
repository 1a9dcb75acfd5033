"""What a run's record says of it, beside its settings and its rounds."""

import functools
import platform
import uuid
from importlib.metadata import entry_points, version
from typing import Any

import numpy as np
import torch

from fedaudio.components.base import identity
from fedaudio.data.split import Split
from fedaudio.orchestrator import Orchestrator
from fedaudio.sweep.runs import Run

RAN_ON = ("engine", "device", "hardware", "versions")
_PACKAGES = ("fedaudio", "torch", "torchaudio", "lightning", "numba", "numpy")


def note_plan(run: Run, table: str) -> None:
    """Before its features are made."""
    run.record.begin(run.config, _facts(run, table))


def note_start(run: Run, orchestrator: Orchestrator) -> None:
    engine, segments, before = orchestrator.engine, run.split.corpus.segments, run.record.facts()
    hardware = torch.cuda.get_device_name(engine.device) if "cuda" in str(engine.device) else _processor()
    ran_on = dict(zip(RAN_ON, (engine.name, engine.device, hardware, _versions()), strict=True))
    last = {key: before.get(key) for key in ran_on}
    run.record.note(
        **ran_on,
        earlier=before.get("earlier", []) + ([last] if "engine" in before and last != ran_on else []),
        width=orchestrator.data.train.width,
        segments=segments and vars(segments),
        **run.split.facts(),
    )
    run.record.update("counts.json", clients=run.split.class_counts().tolist())


def note_end(run: Run, orchestrator: Orchestrator) -> None:
    """After the last round, and before its checkpoint."""
    run.record.save_weights(orchestrator.evaluated)
    run.record.update("counts.json", **_test_counts(run.split, orchestrator.predicted))


def _test_counts(split: Split, predicted: np.ndarray) -> dict[str, Any]:
    true, classes = split.true_labels("test"), len(split.corpus.classes)
    confusion = np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)
    speakers: dict[str, list[int]] = {}
    for clip, right in zip(split.clips("test"), (true == predicted).tolist(), strict=True):
        if clip.speaker is not None:
            counts = speakers.setdefault(str(clip.speaker), [0, 0])
            counts[:] = counts[0] + right, counts[1] + 1
    return {"confusion": confusion.tolist(), "speakers": speakers}


def _facts(run: Run, table: str) -> dict[str, Any]:
    experiment, corpus = run.split.experiment, run.split.corpus
    plugins = {kind: getattr(experiment, kind) for kind in experiment.names}
    plugins |= {f"noise.{name}": model for name, model in experiment.noise.items()}
    return {
        "status": "unfinished",
        "message": None,
        "uuid": run.record.facts().get("uuid") or uuid.uuid4().hex,
        "table": table,
        "corpus": run.cell.corpus,
        "setting": run.cell.label,
        "setting_id": run.setting,
        "metric": corpus.metric,
        "synthetic": experiment.dataset.synthetic,
        "partial": corpus.partial,
        "notes": list(corpus.notes),
        "skipped": len(corpus.skipped),
        "skipped_clips": list(corpus.skipped),
        "classes": list(corpus.classes),
        "clients": run.split.population,
        "fingerprint": run.fingerprint,
        "feature_weights": run.feature_weights,
        "contents": run.contents,
        "plugins": {
            kind: {
                "class": f"{type(plugin).__module__}.{type(plugin).__qualname__}",
                "digest": identity(plugin),
            }
            for kind, plugin in plugins.items()
        },
    }


@functools.cache
def _versions() -> dict[str, str]:
    """Of Python, of the libraries that decide a result, and of every installed package of plugins."""
    plugins = {entry.dist.name: entry.dist.version for entry in entry_points(group="fedaudio") if entry.dist}
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES} | plugins


def _processor() -> str:
    return f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
