from pydantic import Field, PositiveInt
from torch import Tensor, nn

import fedaudio


class ConvGru(fedaudio.Model):
    """The paper's network: two convolutions, a bidirectional GRU, the mean over time, two linear layers."""

    hidden: PositiveInt = 128
    """The GRU's width in each direction. The convolutions are half as wide, then as wide."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Applied between the convolutions and the GRU."""

    def build(self, width: int, classes: int) -> nn.Module:
        return ConvGruNetwork(width, classes, self.hidden, self.dropout)


class ConvGruNetwork(nn.Module):
    def __init__(self, width: int, classes: int, hidden: int, dropout: float) -> None:
        super().__init__()
        half = max(hidden // 2, 1)
        self.first = fedaudio.ConvBlock(width, half)
        self.second = fedaudio.ConvBlock(half, hidden)
        self.dropout = fedaudio.Dropout(dropout)
        self.recurrent = fedaudio.BiGRU(hidden, hidden)
        self.mean = fedaudio.MaskedMean()
        self.head = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, classes))

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        x, lengths = self.second(*self.first(features, lengths))
        return self.head(self.mean(self.recurrent(self.dropout(x), lengths), lengths))
