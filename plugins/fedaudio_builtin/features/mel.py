import math
from collections.abc import Sequence
from functools import cache
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import pad
from torchaudio.functional import melscale_fbanks

import fedaudio

WINDOWS = {"hamming": torch.hamming_window, "hann": torch.hann_window}
BANDS_A_GROUP = 16  # Neighbouring filters cover few bins between them.
FRAMES_A_BLOCK = 128  # So many spectra stay in the CPU's cache.


class Mel(fedaudio.Features):
    """Log-mel spectrogram: power in dB, on the HTK mel scale, from centred frames."""

    bands: int = Field(default=128, ge=1, le=1024)
    """Number of mel bands between 0 and 8 kHz."""
    window: Literal["hamming", "hann"] = "hamming"
    """The paper says Hamming; its authors' code uses Hann."""
    # Even, since torchaudio's mel filters take the last FFT bin to be at 8 kHz.
    frame: int = Field(default=1024, ge=16, le=16384, multiple_of=2)
    """Length of a frame, and of its FFT, in samples at 16 kHz."""
    step: int = Field(default=160, ge=1, le=16384)
    """Samples from one frame to the next; 160 is 10 ms."""

    @model_validator(mode="after")
    def _check_no_band_is_empty(self) -> Self:
        if self.bands > (most := most_bands(self.frame)):
            raise ValueError(
                f"a frame of {self.frame} samples fills at most {most} bands, not {self.bands}: "
                "lower bands or raise frame"
            )
        return self

    @property
    def frames_per_second(self) -> float:
        return fedaudio.SAMPLE_RATE / self.step

    def extract(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        transform = shared_transform(self)
        # Clip by clip: not a bit depends on other clips.
        return [transform(waveform) for waveform in waveforms]


class LogMel:
    """torchaudio's MelSpectrogram and AmplitudeToDB, less their copies and their products with zero."""

    def __init__(self, options: Mel) -> None:
        self.frame, self.step = options.frame, options.step
        self.window = WINDOWS[options.window](options.frame)
        rate = fedaudio.SAMPLE_RATE
        filters = melscale_fbanks(options.frame // 2 + 1, 0, rate / 2, options.bands, rate)
        # A row each for a bin's real and imaginary part, so that the product also adds their squares.
        filters = filters.repeat_interleave(2, dim=0)
        self.groups = []
        for group in filters.split(BANDS_A_GROUP, dim=1):
            used = group.any(dim=1).nonzero()
            rows = slice(int(used[0]), int(used[-1]) + 1)
            self.groups.append((rows, group[rows].contiguous()))

    def __call__(self, waveform: Tensor) -> Tensor:
        frames = centred_frames(waveform, self.frame, self.step)
        power = torch.cat([self._power(block) for block in frames.split(FRAMES_A_BLOCK)])
        return power.clamp_(min=1e-10).log10_().mul_(10)

    def _power(self, frames: Tensor) -> Tensor:
        squares = torch.view_as_real(torch.fft.rfft(frames * self.window)).flatten(1).square_()
        return torch.cat([squares[:, rows] @ filters for rows, filters in self.groups], dim=1)


def centred_frames(waveform: Tensor, frame: int, step: int) -> Tensor:
    if len(waveform) < frame:
        waveform = pad(waveform, (0, frame - len(waveform)))
    return pad(waveform[None], (frame // 2, frame // 2), "reflect")[0].unfold(0, frame, step)


@cache
def shared_transform(options: Mel) -> LogMel:
    return LogMel(options)


def most_bands(frame: int) -> int:
    """The lowest band is the narrowest: two mel steps wide, it must reach past the first FFT bin."""
    nyquist_mels = math.log1p(fedaudio.SAMPLE_RATE / 2 / 700)
    first_bin_mels = math.log1p(fedaudio.SAMPLE_RATE / frame / 700)
    return math.ceil(2 * nyquist_mels / first_bin_mels) - 2
