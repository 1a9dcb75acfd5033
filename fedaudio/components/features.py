from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from fedaudio.components.base import Component


class Features(Component):
    """Turns waveforms into frames. The result is cached on disk."""

    @abstractmethod
    def extract(self, waveforms: Sequence[Tensor]) -> Sequence[Tensor]:
        """[frames, width] for each 16 kHz waveform: at least one frame, whatever else is in the list."""

    @property
    def frames_per_second(self) -> float:
        return 100

    def files(self, download: bool) -> Sequence[Path]:
        """Weights that `extract` reads; their contents are part of the cache's key.

        Called before any work. Fetch what is missing if `download` allows, or else raise Unavailable.
        """
        return ()
