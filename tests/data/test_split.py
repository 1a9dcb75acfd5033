import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import fedaudio
from fedaudio.data.split import Split
from fedaudio.data.survey import survey
from fedaudio.experiment.table import load_table
from fedaudio.workers import Workers


def fingerprint(*arguments):
    return survey(*arguments).fingerprint


def split(settings, changes=None, fold=1, seed=0, **corpus_changes):
    experiment = load_table(settings, changes).cells[0].experiment
    return Split(
        experiment, dataclasses.replace(experiment.dataset.load(Path()), **corpus_changes), fold, seed
    )


def load(*args, **kwargs):
    chosen, workers = split(*args, **kwargs), Workers(2)
    return chosen.load(fingerprint(chosen.experiment.dataset, chosen.corpus, workers), workers)


def test_folds_clients_and_label_noise_share_one_feature_set(tiny):
    others = {
        "partitioner": {"name": "iid", "clients": 4},
        "noise.label_errors.ratio": 0.5,
        "normalise": "speaker",
    }
    first, second = load(tiny), load(tiny, others, fold=2, seed=1)
    assert len({side.features.folder for data in (first, second) for side in (data.train, data.test)}) == 1


def test_audio_noise_is_keyed_by_level_and_seed_and_spares_the_test_clips(tiny):
    clean, noise = load(tiny), {"noise.awgn.snr_db": 10}
    noisy = [load(tiny, noise), load(tiny, noise, seed=1), load(tiny, {"noise.awgn.snr_db": 11})]
    assert len({data.train.features.frames.tobytes() for data in (clean, *noisy)}) == 4
    assert all(data.test.features.folder == clean.test.features.folder for data in noisy)
    assert load(tiny, noise, fold=2).train.features.folder == noisy[0].train.features.folder


def test_a_clips_noise_does_not_depend_on_its_neighbours(tiny):
    chosen = split(tiny, {"noise.awgn.snr_db": 0})
    extraction, clips = chosen.extractions["train"], chosen.corpus.clips
    alone = extraction.chunk(clips[2:3]).frames
    np.testing.assert_allclose(extraction.chunk(clips[:3]).frames[-len(alone) :], alone, atol=1e-3)


def test_label_errors_touch_training_labels_alone_and_are_recorded_as_they_fell(tiny):
    noise = {"noise.label_errors.ratio": 0.4}
    clean, noisy, recorded = load(tiny), load(tiny, noise), split(tiny, noise).facts()
    wrong = clean.labels != noisy.labels
    assert (clean.test_labels == noisy.test_labels).all()
    assert 0.25 < wrong.mean() == recorded["label_error_rate"] < 0.55
    assert recorded["label_error_rate_by_client"] == pytest.approx(
        [wrong[ids].mean() for ids in noisy.clients]
    )


def test_a_clips_segments_share_its_client_and_its_label(tiny):
    noise = {"noise.label_errors.ratio": 0.4}
    whole, cut = load(tiny, noise), load(tiny, noise, segments=fedaudio.Segments(0.2, 0.05, 0.1))
    for side, step in ("train", 5), ("test", 10):
        counts = np.bincount(getattr(cut, side).clips)
        assert (counts == (getattr(whole, side).lengths - 20) // step + 1).all()
    assert (cut.labels == whole.labels[cut.train.clips]).all()
    assert [set(cut.train.clips[ids]) for ids in cut.clients] == [set(ids) for ids in whole.clients]


class Tones(fedaudio.Dataset):
    def load(self, root):
        clips = [fedaudio.Clip(f"{i}", i % 2, root / f"{i}.wav", speaker=str(i)) for i in range(4)]
        return fedaudio.Corpus(clips, ["low", "high"], fedaudio.Fold.leave_one_out([1, 1, 2, 2]))


def write_tone(path, hertz, seconds=0.3):
    soundfile.write(path, 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(16000 * seconds)) / 16000), 16000)


@pytest.fixture
def tones(tmp_path, tiny, register):
    register(datasets={"tones": Tones})
    for i in range(4):
        write_tone(tmp_path / f"{i}.wav", 300 + 2000 * (i % 2))
    return tiny | {"dataset": {"name": "tones", "root": str(tmp_path)}, "federation": {"rounds": 1}}


def test_a_replaced_file_gives_new_features_and_a_new_run_but_a_touched_one_does_not(tones, tmp_path):
    def run():
        return fedaudio.run(tones, out=tmp_path / "out", workers=2).records[0]

    first, path = run(), tmp_path / "0.wav"
    path.touch()
    assert run() == first
    before = path.stat()
    write_tone(path, 5000)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() != first
    assert run().rounds()[0]["test/loss"] != first.rounds()[0]["test/loss"]


class Archive(Tones):
    def load(self, root):
        corpus = super().load(root)
        return dataclasses.replace(corpus, clips=[dataclasses.replace(c, path=None) for c in corpus.clips])

    def read(self, clip):
        return fedaudio.read_audio(self.root / f"{clip.id}.wav")


def test_audio_that_a_dataset_reads_for_itself_is_fingerprinted_too(tones, tmp_path):
    dataset = Archive(root=tmp_path)
    arguments = dataset, dataset.load(tmp_path), Workers(2)
    before = fingerprint(*arguments)
    assert fingerprint(*arguments) == before
    write_tone(tmp_path / "0.wav", 5000)
    assert fingerprint(*arguments) != before


class Hum(fedaudio.Noise):
    root: float

    def corrupt_audio(self, waveform, rng):
        return waveform + self.root * torch.randn_like(waveform)


def test_a_users_noise_is_keyed_by_all_its_options_and_repeatable_with_torchs_generator(tiny, register):
    register(noise_models={"hum": Hum})
    quiet, loud = (split(tiny, {"noise.hum.root": level}) for level in (0.1, 0.2))
    assert quiet.extractions["train"].key("") != loud.extractions["train"].key("")
    first, second = (quiet.extractions["train"].chunk(quiet.corpus.clips[:1]).frames for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_very_short_and_silent_clips_are_trained_on_and_scored(tones, tmp_path):
    for i in range(4):
        write_tone(tmp_path / f"{i}.wav", 440 * (i % 2), 0.05 if i % 2 else 1)
    assert fedaudio.run(tones, out=tmp_path / "out", workers=2).ok


def test_bad_files_are_named_together_before_any_training(tones, tmp_path):
    (tmp_path / "0.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    os.truncate(tmp_path / "3.wav", 3000)
    with pytest.raises(fedaudio.UserError, match=r"(?s)2 of 4 clips.*0\.wav.*LFS.*3\.wav"):
        fedaudio.run(tones, out=tmp_path / "out", workers=2)
    assert not (tmp_path / "out").exists()
