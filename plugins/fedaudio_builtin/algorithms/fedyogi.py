from typing import Any

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

import fedaudio


class FedYogi(fedaudio.Algorithm):
    """FedYogi (Reddi et al., 2021, Algorithm 2): Yogi on the server, from m = 0 and v = tau ** 2.

    m = beta1 * m + (1 - beta1) * update
    v = v - (1 - beta2) * update ** 2 * sign(v - update ** 2)
    w = w + server_lr * m / (sqrt(v) + tau)
    """

    server_lr: PositiveFloat = 0.01
    """Yogi's rate."""
    beta1: float = Field(0.9, ge=0, lt=1)
    """The decay of the mean update."""
    beta2: float = Field(0.99, ge=0, lt=1)
    """The nearer to 1, the more slowly v follows the squared update."""
    tau: PositiveFloat = 0.001
    """The smaller it is, the more the steps adapt."""

    def server_optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return Yogi(parameters, self.model_dump())


class Yogi(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            lr, beta1, beta2, tau = (group[name] for name in ("server_lr", "beta1", "beta2", "tau"))
            for w in group["params"]:
                state, update, square = self.state[w], -w.grad, w.grad**2
                m, v = state.get("m", 0), state.get("v", tau**2)
                m = state["m"] = beta1 * m + (1 - beta1) * update
                v = state["v"] = v - (1 - beta2) * square * torch.sign(v - square)
                w.add_(lr * m / (v.sqrt() + tau))
