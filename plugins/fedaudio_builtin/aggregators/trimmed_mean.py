from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from fedaudio_builtin.aggregators.robust import Robust, rounded_up


class TrimmedMean(Robust):
    """The trimmed mean (Yin et al., 2018): in each coordinate, the mean of all but the extremes.

    Clients weigh the same, whatever their size.
    """

    trim: float = Field(0.2, ge=0, lt=0.5)
    """The share of the cohort that is dropped from each end, rounded up."""

    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        return mean_of_middle(updates, rounded_up(self.trim, len(updates)))


def mean_of_middle(updates: Tensor, dropped: int) -> Tensor:
    """At least the middle value, or the middle two, stay."""
    dropped = min(dropped, (len(updates) - 1) // 2)
    return updates.sort(dim=0).values[dropped : len(updates) - dropped].mean(dim=0)
