from numpy.random import Generator
from torch import Tensor

from fedaudio_builtin.aggregators.robust import Robust
from fedaudio_builtin.aggregators.trimmed_mean import mean_of_middle


class Median(Robust):
    """The median of each coordinate (Yin et al., 2018). Clients weigh the same, whatever their size."""

    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        # torch.median takes the lower of two middle values, which would drag every parameter down.
        return mean_of_middle(updates, len(updates))
