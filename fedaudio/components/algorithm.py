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
    voids_privacy: ClassVar[str | None] = None
    """Why a private aggregator would not protect its clients, or None.

    A class with its own `round` must set None itself: that promises one `sample()` and one `aggregate` a
    round, no other use of the clients' data, and no state on the clients.
    """
    voids_robustness: ClassVar[str | None] = None
    """How a faulty update would get past a robust aggregator, or None."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        nearest = next(vars(base) for base in cls.__mro__ if {"round", "voids_privacy"} & set(vars(base)))
        if "voids_privacy" not in nearest:
            cls.voids_privacy = "it has a round of its own, and does not declare `voids_privacy = None`"

    def round(self, federation: "Federation") -> None:
        cohort = federation.sample()
        updates = federation.train(cohort)
        federation.server_step(federation.aggregate(updates))

    def classifier(self, network: nn.Module) -> "Classifier | None":
        """A subclass of `fedaudio.Classifier` around the model, if the algorithm has its own local step."""
        return None

    def server_optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer | None:
        """Its gradient is the negated aggregate update, and its state lasts. None just adds the update."""
        return None

    def evaluated_weights(self, federation: "Federation") -> "Weights":
        return federation.weights
