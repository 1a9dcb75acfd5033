from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor

from fedaudio.components.files import NeedsFiles


class Features(NeedsFiles):
    """Turns waveforms into frames. The result is cached on disk."""

    @abstractmethod
    def extract(self, waveforms: Sequence[Tensor]) -> Sequence[Tensor]:
        """[frames, width] for each 16 kHz waveform: at least one frame, whatever else is in the list."""

    @property
    def frames_per_second(self) -> float:
        return 100
