import librosa
import numpy as np
import pytest
import torch
from pydantic import ValidationError

import fedaudio
from fedaudio_builtin.features import pitch
from fedaudio_builtin.features.pitch import Pitch

INNER = slice(4, -4)  # The outer frames hang over the clip's ends.


def voice(hertz):
    """Five harmonics that follow `hertz`, which has a value for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / 16_000
    return sum(0.2 / k * np.sin(k * phase) for k in range(1, 6))


def track(samples, **options):
    """F0 in Hz, voicing and energy."""
    [features] = Pitch(**options).extract([torch.as_tensor(samples, dtype=torch.float32)])
    octaves, voicing, energy = features.numpy().T
    return 100 * 2**octaves, voicing, energy


@pytest.mark.parametrize("hertz", [65, 110, 233, 580])
def test_a_steady_voice(hertz):
    samples = voice(np.full(8000, hertz))
    f0, voicing, energy = track(samples)
    assert len(f0) == 51
    np.testing.assert_allclose(f0[INNER], hertz, rtol=0.01)
    assert voicing[INNER].min() > 0.9
    np.testing.assert_allclose(energy[INNER], 10 * np.log10(np.mean(samples**2)), atol=0.4)


def test_a_glide_is_followed_on_time():
    hertz = np.linspace(100, 200, 16_000)
    np.testing.assert_allclose(track(voice(hertz))[0][4:96], hertz[::160][4:96], rtol=0.01)


@pytest.mark.parametrize("kind", ["white", "rumble", "offset"])
def test_noise_is_not_voiced(kind):
    white = np.random.default_rng(0).normal(0, 0.01, 16_000)
    samples = {"white": white, "rumble": np.cumsum(white) / 10, "offset": white + 0.5}[kind]
    assert (track(samples)[1][INNER] > 0.6).mean() < 0.03


def test_f0_is_interpolated_over_a_pause():
    f0, voicing, _ = track(np.r_[voice(np.full(4800, 100)), np.zeros(6400), voice(np.full(4800, 400))])
    assert not voicing[35:65].any()
    assert f0[50] == pytest.approx(200, rel=0.06)


@pytest.mark.parametrize("samples", [1, 800])
def test_silence(samples):
    [features] = Pitch().extract([torch.zeros(samples)])
    assert features.tolist() == [[0, 0, -100]] * (1 + samples // 160)


@pytest.mark.parametrize("samples", [3199, 3200, 3201])
def test_blocks_leave_no_seam(monkeypatch, samples):
    glide = voice(np.linspace(100, 130, samples))
    whole = track(glide)
    monkeypatch.setattr(pitch, "FRAMES_A_BLOCK", 5)
    np.testing.assert_allclose(track(glide), whole, rtol=1e-4, atol=1e-4)


def test_an_empty_range_is_refused():
    with pytest.raises(ValidationError, match="highest must be"):
        Pitch(lowest=300, highest=200)


@pytest.mark.slow
def test_agrees_with_pyin_on_speech(real_data):
    paths = sorted(real_data.glob("CREMA-D/AudioWAV/*.wav"))
    rows = []
    for path in paths[:: len(paths) // 10]:
        samples = fedaudio.read_audio(path).numpy()
        theirs = librosa.pyin(samples, fmin=60, fmax=600, sr=16_000, frame_length=1024, hop_length=160)
        rows.append([*track(samples)[:2], *theirs[:2]])
    f0, voicing, expected, voiced = np.concatenate(rows, axis=1)
    ours, voiced = voicing > 0.6, voiced.astype(bool)
    assert (ours == voiced).mean() > 0.75
    assert (np.abs(f0 / expected - 1)[ours & voiced] < 0.05).mean() > 0.9
