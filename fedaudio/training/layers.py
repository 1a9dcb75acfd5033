"""Layers for padded batches, [batch, time, channels] with a length for each row.

A row's output depends on neither the padding nor the other rows, and is zero past its length.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def zero_padding(x: Tensor, lengths: Tensor) -> Tensor:
    real = torch.arange(x.shape[1], device=x.device) < lengths[:, None]
    return x * real[..., None]


class ConvBlock(nn.Module):
    """Convolution over time, ReLU and max-pooling. Returns the output and its lengths."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, pool: int = 2) -> None:
        super().__init__()
        if kernel % 2 == 0:
            raise ValueError(f"ConvBlock needs an odd kernel, not {kernel}")
        self.conv = nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2)
        self.pool = pool

    def pooled(self, lengths: Tensor) -> Tensor:
        """A row too short to pool is padded with zeros, and gives one frame."""
        return (lengths // self.pool).clamp(min=1)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = F.pad(zero_padding(x, lengths).mT, (0, max(self.pool - x.shape[1], 0)))
        x = F.max_pool1d(self.conv(x).relu(), self.pool).mT
        lengths = self.pooled(lengths)
        return zero_padding(x, lengths), lengths


class BiGRU(nn.Module):
    """A bidirectional GRU whose backward direction starts at each row's own end. Gives 2 × hidden."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, hidden, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.gru(packed)[0], batch_first=True, total_length=x.shape[1])[0]


class MaskedMean(nn.Module):
    """The mean over each row's real frames: [batch, channels]."""

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return zero_padding(x, lengths).sum(dim=1) / lengths[:, None]


def dropout_hash(key: Any, row: Any, position: Any) -> Any:
    """32 well-mixed bits. In plain int64 operations, so that it runs on tensors and compiles in numba."""
    bits = (key + row * 0x632B_E5AB + position * 0x4F1B_BCDD) & 0xFFFF_FFFF
    bits = ((bits ^ (bits >> 16)) * 0x21F0_AAAD) & 0xFFFF_FFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A_2D97) & 0xFFFF_FFFF
    return bits ^ (bits >> 15)


class Dropout(nn.Module):
    """Dropout whose mask is a hash of one random key and the position, so every engine draws the same."""

    def __init__(self, p: float) -> None:
        super().__init__()
        if not 0 <= p < 1:
            raise ValueError(f"Dropout needs a probability from 0 to below 1, not {p}")
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        key = int(torch.randint(2**32, ()))
        return self.drop(x, key, threshold=round(self.p * 2**32), scale=1 / (1 - self.p))

    def drop(self, x: Tensor, key: int, threshold: int, scale: float) -> Tensor:
        rows, positions = (torch.arange(size, device=x.device) for size in (len(x), x[0].numel()))
        keep = dropout_hash(key, rows[:, None], positions) >= threshold
        return x * keep.view(x.shape) * scale
