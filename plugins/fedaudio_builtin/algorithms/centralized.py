from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

import fedaudio


class Centralized(fedaudio.Algorithm):
    """No federation: Lightning's Trainer on the clients' pooled data. A round is an epoch.

    The rate starts at client.lr. Unless the experiment says otherwise, client.weight_decay is 1e-4 and
    federation.rounds is 30. A client.lr_schedule takes the place of the halving.
    """

    halve_every: PositiveInt = 5
    """Rounds between halvings of the rate."""
    min_lr: NonNegativeFloat = 5e-4
    """The rate is not halved below this."""

    defaults: ClassVar = {"client": {"weight_decay": 1e-4}, "federation": {"rounds": 30}}
    voids_privacy = "it pools the clients' data"

    def round(self, federation: "fedaudio.Federation") -> None:
        lr = federation.settings.lr
        if federation.settings.lr_schedule == "constant":
            lr = max(lr * 0.5 ** ((self.context.round - 1) // self.halve_every), min(self.min_lr, lr))
        pooled = np.sort(np.concatenate(federation.clients))
        federation.weights = federation.fit(pooled, federation.settings.model_copy(update={"lr": lr}))
