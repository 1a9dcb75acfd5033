"""What every engine serves."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedaudio.data.examples import Examples
from fedaudio.devices import upload
from fedaudio.training.job import LocalJob
from fedaudio.training.local import Outcome
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights


class Trained(NamedTuple):
    """A row for each job, on the engine's device."""

    deltas: Tensor
    buffers: Tensor
    losses: Tensor
    memories: Sequence[dict[int, Any] | None]

    @classmethod
    def of(cls, deltas: Tensor, outcomes: Iterable[Outcome]) -> "Trained":
        buffers, losses, memories = zip(*outcomes, strict=True)
        return cls(deltas, torch.stack(buffers), torch.stack(losses), memories)

    def rows(self, start: int, stop: int) -> "Trained":
        own = slice(start, stop)
        return Trained(self.deltas[own], self.buffers[own], self.losses[own], self.memories[own])


class Engine(ABC):
    """Trains one kind of module, for any number of runs: each job brings its own examples and weights."""

    name: ClassVar[str]

    def __init__(self, module: Classifier, device: str) -> None:
        self.module, self.device = module, device
        self.columns = sum(parameter.numel() for parameter in module.parameters())

    @abstractmethod
    def train(self, jobs: Sequence[LocalJob]) -> Trained: ...

    def predict(self, examples: Examples, ids: np.ndarray, weights: Weights) -> Tensor:
        """Logits for these examples."""
        lengths = examples.lengths[ids]
        order = np.argsort(-lengths, kind="stable")
        batches, start = [], 0
        while start < len(order):
            size = max(self._frames_a_prediction // lengths[order[start]], 1)
            batches.append(ids[order[start : start + size]])
            start += size
        return self._predict(examples, batches, weights)[upload(np.argsort(order), self.device)]

    @property
    def _frames_a_prediction(self) -> int:
        return 4096

    @abstractmethod
    def _predict(self, examples: Examples, batches: list[np.ndarray], weights: Weights) -> Tensor:
        """Logits for the batches, end to end."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the engine holds outside this process."""


def with_twins[AnyModule: nn.Module](module: AnyModule, twins: Iterable[type]) -> AnyModule:
    """A copy of the module in which each layer is its twin: a subclass that computes the same, faster."""
    by_layer: Mapping[Any, type] = {twin.__base__: twin for twin in twins}
    module = copy.deepcopy(module)
    for layer in module.modules():
        layer.__class__ = by_layer.get(type(layer), type(layer))
    return module
