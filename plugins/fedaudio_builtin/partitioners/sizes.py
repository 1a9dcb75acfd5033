from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field

import fedaudio
from fedaudio_builtin.partitioners.groups import check_enough, group_clips


class SkewedSizes(fedaudio.Partitioner):
    """Quantity skew: clients have log-normal sizes, and draw from all classes alike.

    Clips of one class that were cut from the same recording stay together.
    """

    clients: int = Field(ge=1)
    """Number of clients."""
    sigma: float = Field(1.0, ge=0, le=100)
    """The standard deviation of the logarithm of a client's share. At 0, sizes are equal."""
    min_size: int = Field(1, ge=1)
    """The fewest that a client holds: source recordings where clips have them, or else clips."""

    def assign(self, clips: Sequence[fedaudio.Clip], rng: Generator) -> list[int]:
        group_of_clip, class_of_group = group_clips(clips)
        check_enough(self.clients, self.min_size, len(class_of_group), len(clips))
        spare = len(class_of_group) - self.clients * self.min_size
        edges = np.cumsum(rng.lognormal(0, self.sigma, self.clients))
        sizes = self.min_size + np.diff(np.floor(edges / edges[-1] * spare + 0.5), prepend=0).astype(int)
        return rng.permutation(np.repeat(np.arange(self.clients), sizes))[group_of_clip].tolist()
