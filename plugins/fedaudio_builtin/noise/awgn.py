from typing import Annotated

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor

import fedaudio
from fedaudio_builtin.noise.mixing import mix


class WhiteNoise(fedaudio.Noise):
    """White Gaussian noise, at an exact signal-to-noise ratio in every training clip."""

    snr_db: Annotated[float, Field(ge=-100, le=100, title="SNR of white noise, dB"), fedaudio.PerClient]
    """10 log10(signal power / noise power). Also a range, "0 to 30", or shares of clients, "30% at 10"."""

    def corrupt_audio(self, waveform: Tensor, rng: Generator) -> Tensor:
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))  # Three times numpy's speed.
        return mix(waveform, torch.randn(len(waveform), generator=generator), self.snr_db)
