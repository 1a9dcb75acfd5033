"""The start-up checks: no fast path is trusted until it has matched the reference on this machine."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fedaudio.data.examples import Examples
from fedaudio.engines.reference import ReferenceEngine
from fedaudio.errors import UserError
from fedaudio.experiment.schema import ClientSettings
from fedaudio.training.job import LocalJob, Turn
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights, flatten

TOLERANCE = 1e-4
ATTEMPTS = 3
"""Rounding can tip a near tie in a ReLU or a maximum, so one match in these is enough."""

Results = list[Tensor]


def disagreement(
    expected: Callable[[int], Results], got: Callable[[int], Results], tolerance: float = TOLERANCE
) -> str | None:
    """How a fast path failed, or None. Both functions take the number of the attempt."""
    for attempt in range(ATTEMPTS):
        references = expected(attempt)
        try:
            pairs = zip(got(attempt), references, strict=True)
            errors = [(own.cpu() - other).norm() / other.norm().clamp(min=1e-30) for own, other in pairs]
        except UserError:  # The reference passed the plugin's own check, so its advice would mislead.
            return "cannot run this training step"
        except Exception as failure:
            return f"cannot run this model: {' '.join(str(failure).split()).split('. ')[0][:200].rstrip('.')}"
        error = torch.tensor(errors).max()
        if error <= tolerance:
            return None
    return f"would differ from the reference by {error:.0e}"


def twins_disagreement(module: Classifier, tuned: Classifier, examples: Examples) -> str | None:
    """Compares gradients, not updates, in which an optimizer such as Adam would magnify rounding."""

    def gradient(of: Classifier, attempt: int) -> Results:
        ids = np.random.default_rng(attempt).integers(len(examples), size=3)
        engine, turn = ReferenceEngine(copy.deepcopy(of)), Turn(Weights.of(of))
        engine.train([LocalJob(examples, ids, np.zeros_like(ids), ClientSettings(), attempt, turn)])
        return [flatten((p.grad for p in engine.module.parameters() if p.grad is not None), torch.float32)]

    return disagreement(lambda attempt: gradient(module, attempt), lambda attempt: gradient(tuned, attempt))
