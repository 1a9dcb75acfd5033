import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

import fedaudio


class FedAvgM(fedaudio.Algorithm):
    """FedAvgM (Hsu et al., 2019): momentum on the server.

    v = momentum * v + update
    w = w + server_lr * v
    """

    server_lr: PositiveFloat = 1.0
    """A factor on the server's step."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """The share of the velocity that lasts into the next round."""

    def server_optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.SGD(parameters, self.server_lr, self.momentum)
