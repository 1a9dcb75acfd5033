"""Dropout whose mask is a hash of the step's key and the position, so that every engine draws the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fedaudio.randomness import mix


@dataclass
class Draws:
    """The key of the step in progress: a number, or a tensor on the cohort engine."""

    key: Any

    def next(self) -> Any:
        self.key = self.key + 0x2545_F491
        return self.key


_draws: ContextVar[Draws] = ContextVar("draws")


@contextmanager
def drawing(key: Any = 0) -> Iterator[Draws]:
    token = _draws.set(draws := Draws(key))
    try:
        yield draws
    finally:
        _draws.reset(token)


class Dropout(nn.Module):
    """`shared` is how many of the last axes share a draw: 1 drops whole channels of [batch, C, time]."""

    def __init__(self, p: float, shared: int = 0) -> None:
        super().__init__()
        if not 0 <= p < 1:
            raise ValueError(f"Dropout needs a probability from 0 to below 1, not {p}")
        self.p, self.shared = p, shared

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        key = draws.next() if (draws := _draws.get(None)) else int(torch.randint(2**32, ()))
        draw = key, round(self.p * 2**32), 1 / (1 - self.p)
        if self.shared:
            channels = x.shape[: max(x.ndim - self.shared, 2)]
            return x * self.drop(x.new_ones(*channels, *[1] * (x.ndim - len(channels))), *draw)
        return self.drop(x, *draw)

    def drop(self, x: Tensor, key: Any, threshold: int, scale: float) -> Tensor:
        rows, positions = (torch.arange(size, device=x.device) for size in (len(x), x[0].numel()))
        keep = mix(key, rows[:, None], positions) >= threshold
        return x * keep.view(x.shape) * scale


_STOCK: dict[type, int] = {nn.Dropout: 0, nn.Dropout1d: 1, nn.Dropout2d: 2, nn.Dropout3d: 3}


def key_stock_dropout(module: nn.Module) -> None:
    """Replaces torch's dropout layers, whose draws could not follow a client into a shared batch."""
    for parent in list(module.modules()):
        for name, layer in list(parent._modules.items()):
            if layer is not None and type(layer) in _STOCK and isinstance(layer.p, float) and layer.p < 1:
                setattr(parent, name, Dropout(layer.p, _STOCK[type(layer)]))
