import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

import fedaudio
from fedaudio_builtin.datasets.esc50 import recordings
from fedaudio_builtin.datasets.urbansound8k import UrbanSound8K
from fedaudio_builtin.noise.background import Background, stretch
from tests.plugins.noise.test_awgn import measured_snr, tone


def write(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, 16000, "FLOAT")


def hum(hertz, seconds=1.0):
    return 0.1 * np.cos(2 * np.pi * hertz * np.arange(round(16000 * seconds)) / 16000)


def ready(data=None, snr_db=10, **options):
    noise = Background(snr_db=snr_db, **options)
    noise.files(data)
    return noise


def added(noise, seed=0, samples=16000):
    return (noise.corrupt_audio(tone(samples), default_rng(seed)) - tone(samples)).numpy()


def pitches(noise, draws=20):
    return {int(np.abs(np.fft.rfft(added(noise, seed))).argmax()) for seed in range(draws)}


def corpus_of(*clips):
    return fedaudio.Corpus(clips, ["a"], {1: fedaudio.Fold([0], [1])})


@pytest.fixture
def esc50(tmp_path):
    for name, hertz in {"1-11-A-0": 100, "1-22-A-10": 200, "2-33-A-11": 300}.items():
        write(tmp_path / "ESC-50" / "audio" / f"{name}.wav", hum(hertz))
    return tmp_path


@pytest.mark.parametrize("samples", [1, 800, 16000, 200_000])
@pytest.mark.parametrize("snr_db", [-10, 30])
def test_snr_is_exact_for_clips_shorter_and_longer_than_the_recording(tmp_path, samples, snr_db):
    write(tmp_path / "a.wav", np.concatenate([np.zeros(40_000), hum(100, 0.2), np.zeros(30_000)]))
    noise, clean = ready(root=tmp_path, snr_db=snr_db), tone(samples)
    for seed in range(5):
        noisy = noise.corrupt_audio(clean, default_rng(seed))
        assert measured_snr(clean, noisy) == pytest.approx(snr_db, abs=0.01)


@pytest.mark.slow
def test_snr_is_exact_with_every_real_esc50_clip(real_data):
    noise, speech = ready(real_data), sorted(real_data.glob("mini_speech_commands/up/*.wav"))
    assert len(noise._recordings) >= 400
    for i, recording in enumerate(noise._recordings):
        alone = noise.at((10, 20, 30)[i % 3])
        alone._recordings = [recording]
        word = fedaudio.read_audio(speech[i % len(speech)])
        for clean in word, word[4000:4800], word.repeat(7):
            noisy = alone.corrupt_audio(clean, default_rng(i))
            assert measured_snr(clean, noisy) == pytest.approx(alone.snr_db, abs=0.01), recording.name


@given(st.integers(1, 400), st.integers(0, 999))
def test_a_stretch_has_about_a_tenth_of_the_loudest_ones_power(length, seed):
    rng = default_rng(seed)
    sound = rng.normal(size=500) * np.repeat([0, 1e-3, 1, 0, 0.1], 100)
    loudest = np.convolve((sound - sound.mean()) ** 2, np.ones(length), "valid").max()
    assert np.sum(stretch(sound, length, rng) ** 2) >= 0.09 * loudest


def test_an_offset_is_not_counted_as_noise(tmp_path):
    write(tmp_path / "a.wav", 0.5 + hum(100))
    assert abs(added(ready(root=tmp_path)).mean()) < 1e-6


def test_all_of_a_long_recording_is_drawn_from(tmp_path):
    write(tmp_path / "a.wav", np.concatenate([hum(hertz, 10) for hertz in (100, 200, 300)]))
    assert pitches(ready(root=tmp_path), 30) == {100, 200, 300}


def test_silent_recordings_are_passed_over_and_silent_clips_stay_silent(tmp_path):
    write(tmp_path / "silent.wav", np.zeros(100))
    with pytest.raises(fedaudio.UserError, match="only silence"):
        added(ready(root=tmp_path))
    write(tmp_path / "hum.wav", hum(100))
    assert pitches(ready(root=tmp_path)) == {100}
    assert not ready(root=tmp_path).corrupt_audio(torch.zeros(50), default_rng(0)).any()


def test_esc50_by_category(esc50):
    assert pitches(ready(esc50)) == {100, 200, 300}
    assert pitches(ready(esc50, categories=("Sea waves", "dog"))) == {100, 300}
    assert pitches(ready(root=esc50 / "ESC-50", exclude=("dog", "siren", "2-33-A-11"))) == {200}


def test_a_folders_subfolders_are_its_categories(tmp_path):
    write(tmp_path / "Café" / "deep" / "a.WAV", hum(100))
    write(tmp_path / "street" / "a.wav", hum(200))
    (tmp_path / "street" / "._a.wav").write_text("junk")
    assert pitches(ready(root=tmp_path)) == {100, 200}
    assert pitches(ready(root=tmp_path, categories=("café",))) == {100}


def test_mistakes_are_named(esc50, tmp_path):
    for options in {"categories": ("rian",)}, {"exclude": ("rian",)}:
        with pytest.raises(fedaudio.UserError, match=r"no category rian.*dog, rain, sea_waves"):
            ready(esc50, **options)
    with pytest.raises(fedaudio.UserError, match="leaves no background"):
        ready(esc50, categories=("dog",), exclude=("dog",))
    with pytest.raises(fedaudio.Unavailable, match="no folder"):
        ready(root=tmp_path / "mine")
    (tmp_path / "mine").mkdir()
    with pytest.raises(fedaudio.UserError, match="no audio files"):
        ready(root=tmp_path / "mine")
    (tmp_path / "mine" / "a.wav").touch()
    with pytest.raises(fedaudio.UserError, match=r"a\.wav: an empty file"):
        added(ready(root=tmp_path / "mine"))


def test_the_corpus_is_never_its_own_background(esc50):
    noise, own = ready(esc50), esc50 / "ESC-50" / "audio" / ".." / "audio" / "1-11-A-0.wav"
    fitted = noise.for_corpus(corpus_of(fedaudio.Clip("a", 0, own), fedaudio.Clip("b", 0, source="22")))
    assert pitches(fitted) == {300}
    assert (fitted.describe(1), noise.describe(1)) == ({"recordings": 1}, {"recordings": 3})
    with pytest.raises(fedaudio.UserError, match="part of the corpus"):
        noise.for_corpus(corpus_of(*(fedaudio.Clip(s, 0, source=s) for s in ("11", "22", "33"))))


def test_real_urbansound8k_sources_are_left_out(real_data):
    corpus = UrbanSound8K().load(real_data / "UrbanSound8K")
    sources = {clip.source for clip in corpus.clips}
    shared = {clip.id for clip in recordings(real_data / "ESC-50") if clip.source in sources}
    assert shared
    assert set(ready(real_data).for_corpus(corpus).exclude) == shared
