"""One client after another, on the model as it was written. The other engines are tested against it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine, Trained
from fedaudio.training.job import LocalJob
from fedaudio.training.local import LocalTrainer
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights


class ReferenceEngine(Engine):
    name = "reference"

    def __init__(self, module: Classifier, device: str = "cpu") -> None:
        super().__init__(module, device)
        self._trainer = LocalTrainer(module, device)

    def train(self, jobs: Sequence[LocalJob]) -> Trained:
        deltas = torch.empty(len(jobs), self.columns, device=self.device)
        return Trained.of(deltas, map(self._trainer.train, jobs, deltas))

    def _predict(self, examples: Examples, batches: list[np.ndarray], weights: Weights) -> Tensor:
        return self._trainer.predict(examples, batches, weights)
