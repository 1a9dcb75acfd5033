import torch
from numpy.random import Generator
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from fedaudio_builtin.aggregators.robust import Robust


class GeometricMedian(Robust):
    """The point with the least weighted sum of distances to the updates (RFA; Pillutla et al., 2022).

    It is found by smoothed Weiszfeld steps. A faulty client can put the plain mean anywhere, so they start
    from the mean of the updates cut to their median length.
    """

    iterations: PositiveInt = 10
    """Weiszfeld steps."""
    smoothing: PositiveFloat = 1e-6
    """Shorter distances count as this."""

    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        lengths = updates.norm(dim=1).nan_to_num(torch.inf, torch.inf).clamp(min=self.smoothing)
        finite = lengths.isfinite()
        updates, weights = torch.where(finite[:, None], updates, 0), weights * finite
        median = (weights * (lengths.median() / lengths).clamp(max=1)) @ updates
        for _ in range(self.iterations):
            pulls = weights / (updates - median).norm(dim=1).clamp(min=self.smoothing)
            median = pulls / pulls.sum() @ updates
        return median
