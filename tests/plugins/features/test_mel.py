import pickle
import warnings

import librosa
import numpy as np
import pytest
import torch
from pydantic import ValidationError

import fedaudio
from fedaudio_builtin.features.mel import Mel, most_bands, shared_transform


def noise(samples, seed=0):
    return 0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(seed))


def librosa_log_mel(waveform, bands=128, window="hamming", frame=1024, step=160):
    power = librosa.feature.melspectrogram(
        y=waveform.double().numpy(),
        sr=16_000,
        n_fft=frame,
        hop_length=step,
        window=window,
        n_mels=bands,
        pad_mode="reflect",
        htk=True,
        norm=None,
    )
    return librosa.power_to_db(power, top_db=None).T


@pytest.mark.parametrize(
    "options", [{}, {"window": "hann"}, {"bands": 40, "frame": 400, "step": 200}, {"bands": 64, "frame": 510}]
)
def test_matches_librosa(options):
    # The quiet part is 90 dB down, where a top_db would clip it.
    waveform = torch.cat([noise(24_000), 3e-5 * noise(8123, seed=1)])
    [features] = Mel(**options).extract([waveform])
    np.testing.assert_allclose(features, librosa_log_mel(waveform, **options), atol=0.01)


def test_matches_librosa_on_speech(real_data):
    waveforms = [fedaudio.read_audio(p) for p in sorted(real_data.glob("mini_speech_commands/go/*.wav"))[:8]]
    assert waveforms
    for waveform, features in zip(waveforms, Mel().extract(waveforms), strict=True):
        np.testing.assert_allclose(features, librosa_log_mel(waveform), atol=0.05)


def test_one_second_is_101_frames():
    [features] = Mel().extract([noise(16_000)])
    assert (features.shape, features.dtype) == ((101, 128), torch.float32)


def test_frame_rate_follows_the_step():
    assert Mel().frames_per_second == 100
    assert Mel(step=320).frames_per_second == 50


@pytest.mark.parametrize("samples", [1, 512, 800, 1023])
def test_a_clip_shorter_than_a_frame_is_padded_with_zeros(samples):
    [features] = Mel().extract([noise(samples)])
    padded = torch.cat([noise(samples), torch.zeros(1024 - samples)])
    np.testing.assert_allclose(features, librosa_log_mel(padded), atol=0.01)


def test_silence_is_the_floor():
    [features] = Mel().extract([torch.zeros(16_000)])
    assert (features == -100).all()


def test_a_clip_does_not_depend_on_its_neighbours():
    waveforms = [noise(samples, seed) for seed, samples in enumerate([16_000, 300, 16_000, 40_000])]
    for waveform, features in zip(waveforms, Mel().extract(waveforms), strict=True):
        assert torch.equal(features, Mel().extract([waveform])[0])


def test_copies_share_one_transform():
    assert shared_transform(pickle.loads(pickle.dumps(Mel()))) is shared_transform(Mel())


@pytest.mark.parametrize("frame", [16, 256, 400, 1024])
def test_bands_are_refused_from_where_librosa_finds_an_empty_one(frame):
    def has_empty_band(bands):
        with warnings.catch_warnings(action="ignore"):
            filters = librosa.filters.mel(sr=16_000, n_fft=frame, n_mels=bands, htk=True)
        return not filters.any(axis=1).all()

    most = most_bands(frame)
    assert not has_empty_band(most)
    assert has_empty_band(most + 1)
    Mel(frame=frame, bands=most)
    with pytest.raises(ValidationError, match=f"at most {most} bands"):
        Mel(frame=frame, bands=most + 1)


@pytest.mark.parametrize("options", [{"bands": 0}, {"window": "box"}, {"frame": 1023}, {"step": 0}])
def test_options_out_of_range(options):
    with pytest.raises(ValidationError):
        Mel(**options)
