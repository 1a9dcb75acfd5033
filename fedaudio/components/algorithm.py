from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from fedaudio.components.base import Component

if TYPE_CHECKING:
    from fedaudio.federation import Federation
    from fedaudio.training.module import Classifier
    from fedaudio.training.weights import Weights


class Algorithm(Component):
    """What happens in a round. With nothing overridden, this is FedAvg."""

    defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Values for the `client` and `federation` tables, where the experiment gives none."""

    def round(self, federation: "Federation") -> None:
        cohort = federation.sample()
        updates = federation.train(cohort)
        federation.server_step(federation.aggregate(updates))

    def classifier(self, network: nn.Module) -> "Classifier | None":
        """A subclass of `fedaudio.Classifier` around the model, if the algorithm has its own local step."""
        return None

    def server_optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        """Its gradient is the negated aggregate update, and its state lasts across rounds."""
        return torch.optim.SGD(parameters, lr=1.0)

    def evaluated_weights(self, federation: "Federation") -> "Weights":
        return federation.weights
