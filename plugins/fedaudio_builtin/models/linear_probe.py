from typing import ClassVar

from torch import Tensor, nn

import fedaudio

FEWEST_TO_SCALE = 16  # Standardising a vector takes two of its dimensions, which a narrow one cannot spare.


class LinearProbe(fedaudio.Model):
    """One linear layer on the mean over time, for pretrained features."""

    # Normalised over the clip, every mean over time is zero.
    normalisations: ClassVar[tuple[str, ...]] = ("none", "speaker")

    def build(self, width: int, classes: int) -> nn.Module:
        return LinearProbeNetwork(width, classes)


class LinearProbeNetwork(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.mean = fedaudio.MaskedMean()
        # Encoders and their layers differ widely in scale, and one learning rate should suit them all.
        self.scale = (
            nn.LayerNorm(width, elementwise_affine=False) if width >= FEWEST_TO_SCALE else nn.Identity()
        )
        self.linear = nn.Linear(width, classes)
        # With more dimensions than examples, training never removes all of a random start.
        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        return self.linear(self.scale(self.mean(features, lengths)))
