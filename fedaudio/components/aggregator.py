from abc import abstractmethod

from numpy.random import Generator
from torch import Tensor

from fedaudio.components.base import Component


class Aggregator(Component):
    """Combines a cohort's updates into one."""

    @abstractmethod
    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        """[parameters], from `updates` [clients, parameters] and `weights` [clients] that sum to 1."""

    def aggregate_buffers(self, buffers: Tensor, weights: Tensor) -> Tensor:
        """The new values of buffers such as BatchNorm's statistics, from [clients, buffers]."""
        return weights @ buffers
