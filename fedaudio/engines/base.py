"""What every engine serves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedaudio.data.examples import Examples
from fedaudio.training.local import LocalJob
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights

_FRAMES_A_BATCH = 4096


class Trained(NamedTuple):
    """A row for each job."""

    deltas: Tensor
    buffers: Tensor
    losses: list[float]


class Engine(ABC):
    name: ClassVar[str]

    def __init__(self, module: Classifier, examples: dict[str, Examples], device: str) -> None:
        self.module, self.examples, self.device = module, examples, device

    @abstractmethod
    def train(self, jobs: Sequence[LocalJob], starts: Sequence[Weights]) -> Trained:
        """Run each job from its own starting weights."""

    def predict(self, side: str, ids: np.ndarray, weights: Weights) -> Tensor:
        """Logits for these examples of the "train" or "test" side."""
        lengths = self.examples[side].lengths[ids]
        order = np.argsort(-lengths, kind="stable")
        batches, start = [], 0
        while start < len(order):
            size = max(_FRAMES_A_BATCH // lengths[order[start]], 1)
            batches.append(ids[order[start : start + size]])
            start += size
        return self._predict(side, batches, weights)[torch.from_numpy(np.argsort(order))]

    @abstractmethod
    def _predict(self, side: str, batches: list[np.ndarray], weights: Weights) -> Tensor:
        """Logits for the batches, end to end."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the engine holds outside this process."""
