from typing import Literal

from numpy.random import Generator
from torch import Tensor

import fedaudio


class Mean(fedaudio.Aggregator):
    """The mean of the clients' updates."""

    weighting: Literal["examples", "equal"] = "examples"
    """By each client's training examples, as FedAvg is defined, or equally, as in the paper's code."""

    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        return weights @ updates if self.weighting == "examples" else updates.mean(dim=0)
