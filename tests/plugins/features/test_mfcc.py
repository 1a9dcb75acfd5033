import librosa
import numpy as np
import pytest
import torch
from pydantic import ValidationError

from fedaudio_builtin.features.mfcc import Mfcc


def swelling_noise(samples):
    return torch.randn(samples, generator=torch.Generator().manual_seed(0)) * torch.linspace(
        0.01, 0.3, samples
    )


@pytest.mark.parametrize(("coefficients", "differences"), [(13, 2), (20, 1), (40, 0)])
def test_matches_librosa(coefficients, differences):
    waveform = swelling_noise(8123)
    power = librosa.feature.melspectrogram(
        y=waveform.double().numpy(),
        sr=16_000,
        n_fft=400,
        hop_length=160,
        window="hamming",
        n_mels=40,
        pad_mode="reflect",
        htk=True,
        norm=None,
    )
    orders = [librosa.feature.mfcc(S=librosa.power_to_db(power, top_db=None), n_mfcc=coefficients)]
    for _ in range(differences):
        orders.append(librosa.feature.delta(orders[-1], width=5, mode="nearest"))
    [features] = Mfcc(coefficients=coefficients, differences=differences).extract([waveform])
    np.testing.assert_allclose(features, np.concatenate(orders).T, atol=0.005)


@pytest.mark.parametrize(("samples", "frames"), [(1, 3), (16_000, 101)])
def test_silence_is_constant(samples, frames):
    [features] = Mfcc().extract([torch.zeros(samples)])
    assert features.shape == (frames, 39)
    assert features[0, 0] == pytest.approx(-100 * 40**0.5)
    assert (features - features[0]).abs().max() < 1e-10


def test_more_coefficients_than_bands_are_refused():
    with pytest.raises(ValidationError, match="10 bands give no more than 10"):
        Mfcc(bands=10)
