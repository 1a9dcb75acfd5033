from abc import abstractmethod
from typing import ClassVar

from torch import nn

from fedaudio.components.base import Component


class Model(Component):
    """Builds the network that clients train."""

    normalisations: ClassVar[tuple[str, ...]] = ("clip", "speaker", "none")
    """The values of `normalise` that it can learn under. The first is the default."""

    @abstractmethod
    def build(self, width: int, classes: int) -> nn.Module:
        """A module with `forward(features[B, T, width], lengths[B]) -> logits[B, classes]`.

        Return a subclass of `fedaudio.Classifier` to change the local step or the optimizer too.
        """
