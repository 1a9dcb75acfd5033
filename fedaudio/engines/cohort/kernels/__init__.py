"""Triton kernels. They take any number of leading axes, which is how vmap hands them the clients."""

from typing import Any

import torch
from torch import Tensor


class ByClient(torch.autograd.Function):
    """Under vmap, it is applied once, with the clients on a first axis of every tensor."""

    @classmethod
    def vmap(cls, info: Any, axes: tuple[int | None, ...], *arguments: Any) -> Any:
        def clients_first(value: Any, axis: int | None) -> Any:
            if not isinstance(value, Tensor):
                return value
            return value.expand(info.batch_size, *value.shape) if axis is None else value.movedim(axis, 0)

        return cls.apply(*map(clients_first, arguments, axes)), 0
