import functools
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, PositiveFloat
from torch import Tensor

import fedaudio

BUFFERS = (
    "The private mean cannot protect a model with buffers, such as BatchNorm's statistics: they would reach "
    "the server with no clipping or noise. Use a model with none, such as conv_gru."
)


class PrivateMean(fedaudio.Aggregator):
    """Client-level differential privacy (after McMahan et al., 2018): clipping, then Gaussian noise.

    Each of the m clients drawn weighs 1 / m, and one that drops out counts as a zero update. Replacing
    one client's data therefore moves the mean by at most 2 * clip / m. The ε spent so far is logged as
    privacy/epsilon.
    """

    clip: PositiveFloat = 1.0
    """Longer updates are shortened to this norm."""
    noise_multiplier: float = Field(1.0, ge=0.001)
    """The noise's standard deviation, in units of 2 * clip / m."""
    delta: float = Field(1e-5, gt=0, lt=1)
    """The δ at which ε is given."""

    def aggregate(self, updates: Tensor, weights: Tensor, rng: Generator) -> Tensor:
        context, m = self.context, self.context.cohort_size
        if len(updates) > m or "privacy/epsilon" in context.logged:
            raise fedaudio.UserError(f"The private mean accounts for one cohort of {m} a round, and no more.")
        context.log("privacy/epsilon", self.epsilon(context.population, m, context.round))
        context.log("privacy/delta", self.delta)

        updates = updates.nan_to_num(0, 0, 0)
        total = (self.clip / updates.norm(dim=1)).clamp(max=1) @ updates
        noise = torch.from_numpy(rng.standard_normal(len(total), np.float32)).to(total)
        return (total + self.noise_multiplier * 2 * self.clip * noise) / m

    def aggregate_buffers(self, buffers: Tensor, weights: Tensor) -> Tensor:
        if buffers.numel():
            raise fedaudio.UserError(BUFFERS)
        return buffers[0]

    def epsilon(self, population: int, cohort: int, rounds: int) -> float:
        from dp_accounting.rdp import compute_epsilon

        orders, spent = _renyi_cost_of_a_round(population, cohort, self.noise_multiplier)
        return float(compute_epsilon(orders, rounds * spent, self.delta)[0])

    def check(self, experiment: "fedaudio.Experiment") -> None:
        if find_spec("dp_accounting") is None:
            raise fedaudio.UserError(
                "The private mean needs dp-accounting, and so Python 3.14. "
                "Install it with: pip install 'fedaudio[privacy]'"
            )
        if reason := experiment.algorithm.voids_privacy:
            algorithm = experiment.names["algorithm"]
            raise fedaudio.UserError(f"The private mean gives no guarantee beside {algorithm}: {reason}.")
        if experiment.general.normalise == "speaker" and experiment.names["partitioner"] != "speaker":
            raise fedaudio.UserError(
                'The private mean gives no guarantee with normalise = "speaker" unless clients are speakers: '
                "one client's audio would change the others' features. Use normalise = \"clip\"."
            )
        if _has_buffers(experiment.model):
            raise fedaudio.UserError(BUFFERS)


def _has_buffers(model: fedaudio.Model) -> bool:
    """The real sizes are not known yet. A model that cannot take these is judged in its first round."""
    with suppress(Exception), torch.random.fork_rng(devices=[]):
        return any(buffer.numel() for buffer in model.build(40, 2).buffers())
    return False


@functools.cache
def _renyi_cost_of_a_round(population: int, cohort: int, noise_multiplier: float) -> tuple[Any, Any]:
    """Rounds add up in Rényi DP, and working out one takes the accountant a good part of a second."""
    import dp_accounting as dp

    accountant = dp.rdp.RdpAccountant(neighboring_relation=dp.NeighboringRelation.REPLACE_ONE)
    noise = dp.GaussianDpEvent(noise_multiplier)
    accountant.compose(dp.SampledWithoutReplacementDpEvent(population, cohort, noise))
    return accountant.orders, accountant.rdp
