import torch
from pydantic import PositiveFloat
from torch import Tensor

import fedaudio


class FedAdagrad(fedaudio.Algorithm):
    """FedAdagrad (Reddi et al., 2021, Algorithm 2): Adagrad on the server, from v = tau ** 2.

    v = v + update ** 2
    w = w + server_lr * update / (sqrt(v) + tau)
    """

    server_lr: PositiveFloat = 0.01
    """The most that a parameter moves in a round."""
    tau: PositiveFloat = 0.001
    """The smaller it is, the more the steps adapt."""

    def server_optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.Adagrad(
            parameters, self.server_lr, initial_accumulator_value=self.tau**2, eps=self.tau
        )
