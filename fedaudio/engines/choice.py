"""Picks the engine, and trusts a fast path only once it has matched the reference on this machine."""

import copy

import cloudpickle
import numpy as np
import torch

from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine
from fedaudio.engines.processes import ProcessesEngine
from fedaudio.engines.reference import ReferenceEngine
from fedaudio.engines.twins import with_twins
from fedaudio.errors import UserError
from fedaudio.experiment.schema import ClientSettings
from fedaudio.progress import say
from fedaudio.training.local import LocalJob
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights, flatten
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
                raise UserError(f"There is no {option} named {value}. Choose from: {', '.join(valid)}.")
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
        try:
            cloudpickle.dumps(module)
            tuned = with_twins(module)
        except Exception as error:
            self._fall_back(f"The model cannot be sent to a worker ({error})", "the reference engine")
            return ReferenceEngine(module, examples)
        if fault := _disagreement(module, tuned, examples):
            self._fall_back(f"The tuned layers {fault}", "the model's own layers")
            tuned = module
        return ProcessesEngine(tuned, examples, self.workers)

    def _fall_back(self, reason: str, fallback: str) -> None:
        if self.engine != "auto":
            raise UserError(f"{reason}. Use --engine reference.")
        say(f"{reason}; using {fallback}.", "yellow")


def _disagreement(module: Classifier, tuned: Classifier, examples: dict[str, Examples]) -> str | None:
    """Takes a step both ways. Rounding can tip a near tie in a ReLU or a maximum, so it tries thrice."""
    for attempt in range(3):
        ids = np.random.default_rng(attempt).integers(len(examples["train"]), size=3)
        job = LocalJob(ids, np.zeros_like(ids), ClientSettings(), attempt)
        expected = _gradient(module, examples, job)
        try:
            error = (_gradient(tuned, examples, job) - expected).norm()
        except Exception as failure:
            return f"cannot run this model ({' '.join(str(failure).split())})"
        if error <= TOLERANCE * expected.norm():
            return None
    return f"differ from the reference by {error / expected.norm():.0e}"


def _gradient(module: Classifier, examples: dict[str, Examples], job: LocalJob) -> torch.Tensor:
    """Not the update, in which an optimizer such as Adam would magnify rounding."""
    engine = ReferenceEngine(copy.deepcopy(module), examples)
    engine.train([job], [Weights.of(module)])
    return flatten((p.grad for p in engine.module.parameters() if p.grad is not None), torch.float32)
