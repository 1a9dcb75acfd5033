import numpy as np
import pytest
import torch
from pydantic import ValidationError
from scipy import stats

import fedaudio
from fedaudio_builtin.noise.awgn import WhiteNoise


def tone(samples=16_000):
    return torch.cos(torch.arange(samples) * 0.17)


def corrupt(waveform, snr_db=10, seed=0):
    return WhiteNoise(snr_db=snr_db).corrupt_audio(waveform, np.random.default_rng(seed))


def measured_snr(clean, noisy):
    clean, noisy = clean.double().numpy(), noisy.double().numpy()
    return 10 * np.log10(np.mean(clean**2) / np.mean((noisy - clean) ** 2))


@pytest.mark.parametrize("snr_db", [-100, -5, 0, 10, 30, 100])
@pytest.mark.parametrize("amplitude", [1, 1e-5, 1e-30])
def test_snr_is_exact_at_any_level(snr_db, amplitude):
    clean = amplitude * tone()
    assert measured_snr(clean, corrupt(clean, snr_db)) == pytest.approx(snr_db, abs=0.01)


@pytest.mark.parametrize("samples", [1, 10, 800])
def test_snr_is_exact_on_short_clips(samples):
    assert measured_snr(tone(samples), corrupt(tone(samples))) == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("pattern", ["mini_speech_commands/up/*.wav", "UrbanSound8K-encodings/*.wav"])
def test_snr_is_exact_on_real_clips(real_data, pattern):
    paths = sorted(real_data.glob(pattern))[:16]
    assert paths
    for clean in map(fedaudio.read_audio, paths):
        for snr_db in (10, 20, 30):
            assert measured_snr(clean, corrupt(clean, snr_db)) == pytest.approx(snr_db, abs=0.01)


def test_the_noise_is_white_and_gaussian():
    noise = (corrupt(tone(), snr_db=0) - tone()).numpy()
    assert stats.kstest(noise, stats.norm(scale=0.5**0.5).cdf).pvalue > 0.01
    for lag in range(1, 10):
        assert abs(np.corrcoef(noise[lag:], noise[:-lag])[0, 1]) < 4 / len(noise) ** 0.5


def test_silence_stays_silent():
    assert torch.equal(corrupt(torch.zeros(100)), torch.zeros(100))


def test_the_result_is_a_copy_set_by_the_generator():
    clean = tone()
    noisy = corrupt(clean)
    assert noisy.dtype == torch.float32
    assert torch.equal(clean, tone())
    assert torch.equal(noisy, corrupt(clean))
    assert not torch.equal(noisy, corrupt(clean, seed=1))


@pytest.mark.parametrize("options", [{}, {"snr_db": float("nan")}, {"snr_db": 1000}])
def test_options_out_of_range(options):
    with pytest.raises(ValidationError):
        WhiteNoise(**options)
