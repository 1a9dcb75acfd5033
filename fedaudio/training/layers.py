"""Layers for padded batches, [batch, time, channels] with a length for each row.

A row's output depends on neither the padding nor the other rows, and is zero past its length.
"""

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
