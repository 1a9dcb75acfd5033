import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

import fedaudio


class FedOpt(fedaudio.Algorithm):
    """FedOPT (Reddi et al., 2021): Adam on the server, with the negated aggregate update as its gradient."""

    server_lr: PositiveFloat = 0.001
    """Adam's rate."""
    beta1: float = Field(0.9, ge=0, lt=1)
    """The decay of the mean gradient."""
    beta2: float = Field(0.999, ge=0, lt=1)
    """The decay of the mean squared gradient."""
    eps: PositiveFloat = 1e-8
    """Added to the denominator."""

    def server_optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.server_lr, (self.beta1, self.beta2), self.eps)
