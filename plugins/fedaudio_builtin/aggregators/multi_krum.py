import torch
from numpy.random import Generator
from pydantic import Field, PositiveInt
from torch import Tensor

from fedaudio_builtin.aggregators.robust import Robust, rounded_up


class MultiKrum(Robust):
    """Multi-Krum (Blanchard et al., 2017): the mean of the updates that lie closest to their neighbours.

    With f faulty among n, an update's score is the sum of its n - f - 2 smallest squared distances to the
    others. Clients weigh the same, whatever their size.
    """

    faulty: float = Field(0.2, ge=0, lt=0.5)
    """f as a share of the cohort, rounded up, but no more than n > 2f + 2 allows."""
    keep: PositiveInt | None = None
    """How many of the best are averaged: at most, and by default, n - f. 1 is Krum."""

    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        n = len(updates)
        f = min(rounded_up(self.faulty, n), max((n - 3) // 2, 0))
        exact = updates.double()  # In float32, distances worked from products lose close pairs to rounding.
        squares = torch.cdist(exact, exact, compute_mode="use_mm_for_euclid_dist").square()
        others = squares.nan_to_num(torch.inf).fill_diagonal_(torch.inf)
        scores = others.sort(dim=1).values[:, : max(n - f - 2, 0)].sum(dim=1)
        return updates[scores.argsort(stable=True)[: n - f][: self.keep]].mean(dim=0)
