"""One client after another, on the model as it was written. The other engines are tested against it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine, Trained
from fedaudio.training.local import LocalJob, LocalTrainer
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights


class ReferenceEngine(Engine):
    name = "reference"

    def __init__(self, module: Classifier, examples: dict[str, Examples], device: str = "cpu") -> None:
        super().__init__(module, examples, device)
        self._trainer = LocalTrainer(module, examples, device)

    def train(self, jobs: Sequence[LocalJob], starts: Sequence[Weights]) -> Trained:
        deltas = torch.empty(len(jobs), len(starts[0].parameters))
        buffers, losses = zip(*map(self._trainer.train, jobs, starts, deltas), strict=True)
        return Trained(deltas, torch.stack(buffers), list(losses))

    def _predict(self, side: str, batches: list[np.ndarray], weights: Weights) -> Tensor:
        return self._trainer.predict(side, batches, weights)
