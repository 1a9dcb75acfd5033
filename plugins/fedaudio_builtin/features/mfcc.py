from collections.abc import Sequence
from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torchaudio.functional import compute_deltas, create_dct

from fedaudio_builtin.features.mel import Mel


class Mfcc(Mel):
    """Mel-frequency cepstral coefficients, with their first and second differences over time."""

    bands: int = Field(default=40, ge=1, le=1024)
    """Number of mel bands between 0 and 8 kHz."""
    frame: int = Field(default=400, ge=16, le=16384, multiple_of=2)
    """Length of a frame, and of its FFT, in samples at 16 kHz; 400 is 25 ms."""
    coefficients: int = Field(default=13, ge=1)
    """How many to keep, counting from the 0th, which is the level."""
    differences: int = Field(default=2, ge=0, le=2)
    """1 adds each coefficient's slope over five frames, and 2 the slope of that as well."""

    @model_validator(mode="after")
    def _check_coefficients(self) -> Self:
        if self.coefficients > self.bands:
            raise ValueError(f"{self.bands} bands give no more than {self.bands} coefficients")
        return self

    def extract(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        cosines = create_dct(self.coefficients, self.bands, norm="ortho").double()
        return [self._cepstra(log_mel, cosines) for log_mel in super().extract(waveforms)]

    def _cepstra(self, log_mel: Tensor, cosines: Tensor) -> Tensor:
        # In float64: normalising a silent clip would blow float32's rounding errors up.
        orders = [(log_mel.double() @ cosines).T]
        for _ in range(self.differences):
            orders.append(compute_deltas(orders[-1], win_length=5))
        return torch.cat(orders).T.float().contiguous()
