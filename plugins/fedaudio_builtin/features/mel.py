import math
from collections.abc import Sequence
from functools import cache
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import pad
from torchaudio.transforms import AmplitudeToDB, MelScale, Spectrogram

import fedaudio

WINDOWS = {"hamming": torch.hamming_window, "hann": torch.hann_window}


class Mel(fedaudio.Features):
    """Log-mel spectrogram: power in dB, on the HTK mel scale, from centred frames."""

    bands: int = Field(128, ge=1, le=1024)
    """Number of mel bands between 0 and 8 kHz."""
    window: Literal["hamming", "hann"] = "hamming"
    """The paper says Hamming; its authors' code uses Hann."""
    # Even, since torchaudio's mel filters take the last FFT bin to be at 8 kHz.
    frame: int = Field(1024, ge=16, le=16384, multiple_of=2)
    """Length of a frame, and of its FFT, in samples at 16 kHz."""
    step: int = Field(160, ge=1, le=16384)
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
        # Clip by clip: the spectrum stays in the CPU's cache, and not a bit depends on other clips.
        return [transform(pad(waveform, (0, max(0, self.frame - len(waveform))))) for waveform in waveforms]


class LogMel(torch.nn.Module):
    def __init__(self, options: Mel) -> None:
        super().__init__()
        self.spectrum = Spectrogram(
            options.frame, hop_length=options.step, window_fn=WINDOWS[options.window], power=None
        )
        self.to_mel = MelScale(options.bands, fedaudio.SAMPLE_RATE, n_stft=options.frame // 2 + 1)
        self.to_decibels = AmplitudeToDB("power", top_db=None)

    def forward(self, waveform: Tensor) -> Tensor:
        spectrum = self.spectrum(waveform)
        # MelSpectrogram takes a slow complex modulus, only to square it again.
        power = spectrum.real.square() + spectrum.imag.square()
        return self.to_decibels(self.to_mel(power)).T.contiguous()


@cache
def shared_transform(options: Mel) -> LogMel:
    return LogMel(options)


def most_bands(frame: int) -> int:
    """The lowest band is the narrowest: two mel steps wide, it must reach past the first FFT bin."""
    nyquist_mels = math.log1p(fedaudio.SAMPLE_RATE / 2 / 700)
    first_bin_mels = math.log1p(fedaudio.SAMPLE_RATE / frame / 700)
    return math.ceil(2 * nyquist_mels / first_bin_mels) - 2
