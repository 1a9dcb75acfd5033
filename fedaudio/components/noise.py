import numpy as np
from numpy.random import Generator
from torch import Tensor

from fedaudio.components.base import Component


class Noise(Component):
    """Corrupts training audio, training labels, or both. Override the methods that apply."""

    def corrupt_audio(self, waveform: Tensor, rng: Generator) -> Tensor:
        """A noisy copy of one clip. `rng` is keyed by the seed and the clip."""
        return waveform

    def corrupt_labels(self, labels: np.ndarray, classes: int, rng: Generator) -> np.ndarray:
        """A noisy copy of one client's labels, one a clip. `rng` is keyed by the seed and the client."""
        return labels

    def describe(self, classes: int) -> dict[str, float]:
        """Facts for the run record. Called before any work: raise UserError if the options cannot be met."""
        return {}

    @property
    def changes_audio(self) -> bool:
        return type(self).corrupt_audio is not Noise.corrupt_audio
