import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torchaudio.functional import add_noise

import fedaudio


class WhiteNoise(fedaudio.Noise):
    """White Gaussian noise, scaled to the same signal-to-noise ratio in every training clip."""

    snr_db: float = Field(ge=-100, le=100)
    """10 log10(signal power / noise power). Lower is noisier; the paper uses 10, 20 and 30."""

    def corrupt_audio(self, waveform: Tensor, rng: Generator) -> Tensor:
        if not waveform.any():
            return waveform.clone()
        noise = torch.from_numpy(rng.standard_normal(len(waveform)))
        # In single precision, the power of a very quiet clip underflows.
        snr_db = torch.tensor(self.snr_db, dtype=torch.float64)
        return add_noise(waveform.double(), noise, snr_db).to(waveform.dtype)
