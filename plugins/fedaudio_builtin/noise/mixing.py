import torch
from torch import Tensor
from torchaudio.functional import add_noise


def mix(waveform: Tensor, noise: Tensor, snr_db: float) -> Tensor:
    """Adds the noise, scaled by its measured power. Silence has no ratio to keep, and stays silent."""
    if not waveform.numpy().any():
        return waveform.clone()
    # In single precision, the power of a very quiet clip underflows.
    ratio = torch.tensor(snr_db, dtype=torch.float64)
    return add_noise(waveform.double(), noise.double(), ratio).to(waveform.dtype)
