"""Picks the engine, and trusts a fast path only once it has matched the reference on this machine."""

import copy
import pickle

import numpy as np
import torch

from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine
from fedaudio.engines.processes import ProcessesEngine
from fedaudio.engines.reference import ReferenceEngine
from fedaudio.engines.twins import with_twins
from fedaudio.errors import UserError, suggest
from fedaudio.experiment.schema import ClientSettings
from fedaudio.progress import say
from fedaudio.training.local import LocalJob
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights
from fedaudio.workers import Workers

TOLERANCE = 1e-4


class EngineChoice:
    """What was asked for. `auto` falls back and says why; an engine or device asked for by name fails."""

    def __init__(self, engine: str = "auto", device: str = "auto", workers: int | None = None) -> None:
        for option, value, valid in (
            ("engine", engine, ("auto", "reference", "processes")),
            ("device", device, ("auto", "cpu", "cuda")),
        ):
            if value not in valid:
                raise UserError(f"There is no {option} named {value}. {suggest(value, valid)}")
        if workers is not None and workers < 1:
            raise UserError(f"There must be at least one worker, not {workers}.")
        if device == "auto":
            device = "cuda" if engine != "processes" and torch.cuda.is_available() else "cpu"
        if device == "cuda" and engine == "processes":
            raise UserError("The processes engine runs on the CPU only.")
        if device == "cuda" and not torch.cuda.is_available():
            raise UserError("The device cuda was asked for, but torch sees none.")
        self.engine, self.device, self.workers = engine, device, Workers(workers)

    def start(self, module: Classifier, examples: dict[str, Examples]) -> Engine:
        if self.engine == "reference" or self.device == "cuda":
            return ReferenceEngine(module, examples, self.device)
        tuned = with_twins(module)
        if fault := _disagreement(module, tuned, examples):
            self._fall_back(f"The tuned layers {fault}", "the model's own layers")
            tuned = module
        try:
            return ProcessesEngine(tuned, examples, self.workers)
        except (pickle.PicklingError, TypeError) as error:
            self._fall_back(f"The model cannot be sent to a worker ({error})", "the reference engine")
            return ReferenceEngine(module, examples)

    def _fall_back(self, reason: str, fallback: str) -> None:
        if self.engine != "auto":
            raise UserError(f"{reason}. Use --engine reference.")
        say(f"{reason}; using {fallback}.", "yellow")


def _disagreement(module: Classifier, tuned: Classifier, examples: dict[str, Examples]) -> str | None:
    """Takes a step both ways. Rounding can tip a near tie in a ReLU or a maximum, so it tries thrice."""
    start = Weights.of(module)
    reference, candidate = (ReferenceEngine(copy.deepcopy(each), examples) for each in (module, tuned))
    for attempt in range(3):
        ids = np.random.default_rng(attempt).integers(len(examples["train"]), size=3)
        jobs = [LocalJob(ids, np.zeros_like(ids), ClientSettings(lr=1.0), attempt)]
        expected = reference.train(jobs, [start]).deltas
        try:
            error = float((candidate.train(jobs, [start]).deltas - expected).norm() / expected.norm())
        except Exception as failure:
            return f"cannot run this model ({type(failure).__name__}: {str(failure).partition(chr(10))[0]})"
        if error <= TOLERANCE:
            return None
    return f"differ from the reference by {error:.0e}"
