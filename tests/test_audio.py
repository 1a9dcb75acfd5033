import struct
import wave

import librosa
import numpy as np
import pytest
import soundfile
import torch
import torchaudio

from fedaudio import UserError, read_audio
from fedaudio.audio import check_audio, resample

INNER = slice(200, -200)  # A resampler's filter runs off both ends.


def tone(rate, seconds=0.5, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


def write(path, samples, rate=16_000, **encoding):
    soundfile.write(path, samples, rate, **encoding)
    return path


def assert_refused(path, cause, span=None):
    for function in (read_audio, check_audio):
        with pytest.raises(UserError, match=cause):
            function(path, span)


def rms(samples):
    return np.sqrt(np.mean(np.square(np.asarray(samples))))


def noise(seconds):
    return np.random.default_rng(0).uniform(-0.5, 0.5, 16_000 * seconds)


@pytest.mark.parametrize(
    ("name", "encoding", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_U8"}, 0.01),
        ("a.WAV", {"subtype": "PCM_16"}, 0.001),
        ("a.wav", {"subtype": "PCM_24", "format": "WAVEX"}, 0.001),
        ("a.wav", {"subtype": "FLOAT"}, 0.001),
        ("a.wav", {"subtype": "MS_ADPCM"}, 0.01),
        ("a.wav", {"subtype": "IMA_ADPCM"}, 0.01),
        ("a.flac", {}, 0.001),
        ("a.ogg", {}, 0.02),
        ("a.ogg", {"subtype": "OPUS"}, 0.02),
        ("à é.mp3", {}, 0.02),
    ],
)
def test_every_encoding_gives_the_tone_that_was_written(tmp_path, name, encoding, tolerance):
    check_audio(write(tmp_path / name, tone(48_000), 48_000, **encoding))
    samples = read_audio(tmp_path / name)
    assert samples.dtype == torch.float32
    # ADPCM fills up its last block.
    assert rms((samples[:8000].numpy() - tone(16_000))[INNER]) < tolerance


def test_samples_match_those_the_standard_library_wrote(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(struct.pack("<4h", 0, 16_384, -32_768, 1))
    assert read_audio(tmp_path / "a.wav").tolist() == [0, 0.5, -1, 2**-15]


@pytest.mark.parametrize("rate", [8_000, 11_024, 11_025, 22_050, 44_100, 96_000])
def test_resampling_gives_the_same_tone_at_16_khz(tmp_path, rate):
    samples = read_audio(write(tmp_path / "a.wav", tone(rate, seconds=1), rate))
    np.testing.assert_allclose(samples[INNER], tone(16_000, seconds=1)[INNER], atol=0.002)


@pytest.mark.parametrize("rate", [16_001, 22_254, 44_101])
def test_an_odd_rate_keeps_its_length_and_pitch(tmp_path, rate):
    samples = read_audio(write(tmp_path / "a.wav", tone(rate, seconds=1), rate))
    assert len(samples) == pytest.approx(16_000, abs=8)
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440


@pytest.mark.parametrize("rate", [1000, 8_000, 11_025, 32_000, 44_100, 48_000, 192_000])
@pytest.mark.parametrize("samples", [1, 441, 882, 10_007])
def test_resampling_equals_torchaudios(rate, samples):
    waveform = torch.from_numpy(noise(1)[:samples]).float()
    expected = torchaudio.transforms.Resample(rate, 16_000)(waveform)
    torch.testing.assert_close(resample(waveform, rate), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("rate", [1, 100_000_000])
def test_an_absurd_rate_is_refused(tmp_path, rate):
    assert_refused(write(tmp_path / "a.wav", np.zeros(10), rate), "is not from 1 to 768 kHz")


def test_a_tone_above_8_khz_does_not_fold_down(tmp_path):
    samples = read_audio(write(tmp_path / "a.wav", tone(44_100, hertz=12_000), 44_100))
    assert rms(samples[INNER]) < 0.005


def test_channels_are_averaged(tmp_path):
    path = write(tmp_path / "a.wav", np.tile([0.5, 0.25, 0, -0.25], (10, 1)))
    assert read_audio(path).tolist() == [0.125] * 10


def test_silence_and_very_short_clips_are_read(tmp_path):
    assert read_audio(write(tmp_path / "a.wav", np.zeros(2205), 44_100)).tolist() == [0] * 800
    assert len(read_audio(write(tmp_path / "b.wav", [0.5], 44_100))) == 1


def test_real_encodings_agree_with_librosa(real_data):
    paths = sorted((real_data / "UrbanSound8K-encodings").glob("*.wav"))
    assert len(paths) == 16
    for path in paths:
        channels, rate = soundfile.read(path, always_2d=True)
        expected = librosa.resample(channels.mean(axis=1), orig_sr=rate, target_sr=16_000)
        samples = read_audio(path).numpy()
        assert len(samples) == pytest.approx(len(expected), abs=1), path
        # The two filters roll off differently, so compare below 3 kHz.
        ours, theirs = (np.fft.rfft(x, 80_000)[:15_000] for x in (samples, expected))
        assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs), path


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_a_span_is_that_part_of_the_file(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", noise(1))
    np.testing.assert_allclose(read_audio(path, (0.25, 0.5)), noise(1)[4000:8000], atol=1e-4)
    np.testing.assert_allclose(read_audio(path, (0.75, 1.2)), noise(1)[12_000:], atol=1e-4)


def test_a_span_is_in_seconds_at_any_rate(tmp_path):
    path = write(tmp_path / "a.wav", tone(48_000, seconds=1), 48_000)
    expected = tone(16_000, seconds=1)[160:8000]
    np.testing.assert_allclose(read_audio(path, (0.01, 0.5))[INNER], expected[INNER], atol=0.002)


@pytest.mark.parametrize("span", [(0.4, 0.2), (0.2, 0.2), (2, 3), (-1, 0.2)])
def test_an_impossible_span_is_refused(tmp_path, span):
    assert_refused(write(tmp_path / "a.wav", tone(16_000)), r"a\.wav: lasts 0\.5 s, so it has no span", span)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "an empty file"),
        (b"RIFF", "not readable as audio"),
        (b"<html>Not found</html>", "not readable as audio"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "LFS pointer.*git lfs pull"),
    ],
)
def test_what_is_not_audio_is_named(tmp_path, content, cause):
    (tmp_path / "a.wav").write_bytes(content)
    assert_refused(tmp_path / "a.wav", rf"a\.wav: .*{cause}")


def test_a_missing_file_is_named(tmp_path):
    assert_refused(tmp_path / "a.wav", r"a\.wav: No such file")


@pytest.mark.parametrize(
    ("samples", "cause"), [([], "no samples"), ([0, np.nan], "NaN"), ([0, np.inf], "infinite")]
)
def test_unusable_samples_are_refused(tmp_path, samples, cause):
    assert_refused(write(tmp_path / "a.wav", samples, subtype="FLOAT"), cause)


@pytest.mark.parametrize("kept", [0.5, 0.9])
@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    path = write(tmp_path / f"a.{suffix}", noise(4))
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * kept)])
    assert_refused(path, rf"a\.{suffix}: (cut off|not readable)")


def test_an_ogg_cut_between_pages_is_refused(tmp_path):
    path = write(tmp_path / "a.ogg", noise(4))
    path.write_bytes(path.read_bytes().rpartition(b"OggS")[0])
    assert_refused(path, "cut off")


@pytest.mark.parametrize("declared", [16_000 + 44, 0x7FFF_FFFF, 0xFFFF_FFFF])
def test_a_whole_wav_with_a_careless_header_is_read(tmp_path, declared):
    path = write(tmp_path / "a.wav", tone(16_000))
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + struct.pack("<I", declared) + whole[44:])
    assert len(read_audio(path)) == 8000


def test_a_whole_mp3_whose_length_is_overestimated_is_read(tmp_path):
    path = write(tmp_path / "a.mp3", np.concatenate([np.zeros(16_000), noise(1)]))
    whole = path.read_bytes()
    path.write_bytes(whole[whole.index(whole[:2], 2) :])  # The first frame holds the length.
    assert 32_000 <= len(read_audio(path)) < soundfile.info(path).frames
