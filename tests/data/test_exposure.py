"""Levels, test noise and validation, from an experiment's keys to what is trained on and recorded."""

import dataclasses

import numpy as np
import pytest
import soundfile

import fedaudio
from tests.data.test_split import load, split


def frames(examples):
    spans = zip(examples.starts, examples.lengths, strict=True)
    return [examples.features.frames[start : start + length] for start, length in spans]


def alike(one, other):
    return np.array([np.allclose(a, b, atol=1e-3) for a, b in zip(frames(one), frames(other), strict=True)])


def test_each_client_gets_the_features_of_its_recorded_level(tiny):
    mixed = {"noise.awgn.snr_db": "25% at 10, 50% at 11"}
    data, facts = load(tiny, mixed), split(tiny, mixed).facts()["noise"]["awgn"]
    assert facts["clients"] == 6
    for level in None, 10, 11:
        same = alike(data.train, load(tiny, level and {"noise.awgn.snr_db": level}).train)
        assert [same[ids].mean() for ids in data.clients] == [
            own == level for own in facts["level_by_client"]
        ]
    assert data.test.features.folder == load(tiny).test.features.folder


def test_levels_follow_their_clips_in_a_fold_that_is_out_of_order(tiny):
    mixed, fold = {"noise.awgn.snr_db": "50% at 10"}, split(tiny).corpus.folds[1]
    backwards = {1: dataclasses.replace(fold, train=fold.train[::-1])}
    turned, straight = load(tiny, mixed, folds=backwards), load(tiny, mixed)
    assert turned.train.features.folder == straight.train.features.folder


def test_features_are_keyed_by_levels_and_not_by_how_they_were_written(tiny):
    def key(level, **more):
        changes = {f"noise.awgn.{name}": value for name, value in {"snr_db": level, **more}.items()}
        return split(tiny, changes).extractions["train"].key("")

    assert key(10) == key("100% at 10") == key(10, test=True)
    assert key("50% at 10") == key(10, share=0.5) != key(10)
    assert key("0 to 10") != key("0 to 11")


def test_test_audio_is_corrupted_only_when_asked(tiny):
    clean, noisy = load(tiny), load(tiny, {"noise.awgn": {"snr_db": 10, "test": True}})
    assert not alike(clean.test, noisy.test).any()
    assert (clean.test_labels == noisy.test_labels).all()
    half = load(tiny, {"noise.awgn": {"snr_db": 10, "test": True, "share": 0.5}})
    spared, speakers = alike(half.test, clean.test), np.array([c.speaker for c in split(tiny).clips("test")])
    assert (spared != alike(half.test, noisy.test)).all()
    assert len(set(speakers[spared])) == len(set(speakers[~spared])) == 1


def test_label_errors_take_levels_too(tiny):
    facts = split(tiny, {"noise.label_errors.ratio": "25% at 1"}).facts()
    levels = facts["noise"]["label_errors"]["level_by_client"]
    assert facts["label_error_rate_by_client"] == [level or 0 for level in levels]
    assert levels.count(1) == 2


def test_validation_speakers_are_no_clients_and_are_the_same_for_every_seed(tiny):
    whole, first, second = split(tiny), *(split(tiny, {"validation.share": 0.25}, seed=s) for s in (0, 1))
    speakers = {clip.speaker for clip in first.clips("validation")}
    assert len(speakers) == 2
    assert set(whole.clients.names) - set(first.clients.names) == speakers
    assert (first.sides["validation"] == second.sides["validation"]).all()
    assert (first.sides["test"] == whole.sides["test"]).all()
    assert whole.facts()["validation"] is whole.facts()["validation_noisy"] is None


@pytest.mark.parametrize("noisy", [True, False])
def test_validation_is_as_noisy_as_training_unless_told_otherwise(tiny, noisy):
    held = {"validation.share": 0.25}
    changes = held | {"noise.awgn.snr_db": 10, "noise.label_errors.ratio": 1}
    changes |= {} if noisy else {"validation.noisy": False}
    clean, data, facts = load(tiny, held), load(tiny, changes), split(tiny, changes).facts()
    assert (alike(clean.validation, data.validation) != noisy).all()
    assert ((clean.validation_labels == data.validation_labels) != noisy).all()
    assert (data.validation.features.folder == data.train.features.folder) == noisy
    assert facts["validation_noisy"] is noisy
    clips = len(data.validation)
    assert facts["validation"] == {"clips": clips, "speakers": 2, "by": "speaker", "label_error_rate": noisy}


def test_per_speaker_normalisation_is_refused_where_each_speaker_has_one_label(tiny):
    chosen = split(tiny, {"normalise": "speaker"})
    chosen.check()
    clips = [
        dataclasses.replace(clip, speaker=f"{clip.speaker} {clip.label}") for clip in chosen.corpus.clips
    ]
    with pytest.raises(fedaudio.UserError, match="would erase what is to be learnt"):
        split(tiny, {"normalise": "speaker"}, clips=clips).check()


def test_a_run_with_every_noise_records_it_and_notices_a_new_recording(tiny, tmp_path):
    def run():
        return fedaudio.run(experiment, out=tmp_path / "out", engine="reference", workers=2).records[0]

    def record_noise(seed):
        soundfile.write(tmp_path / "sounds" / "a.wav", np.random.default_rng(seed).random(4000) - 0.5, 16000)

    (tmp_path / "sounds").mkdir()
    record_noise(0)
    noise = {
        "background": {"snr_db": "0 to 10", "root": str(tmp_path / "sounds")},
        "label_matrix": {"matrix": [[0, 1, 0], [0, 0, 1], [1, 0, 0]], "share": 0.5},
        "faulty_clients": {"share": 0.3, "scale": 2},
        "drop_outs": {"chance": 0.5},
    }
    experiment = tiny | {"noise": noise, "validation": {"share": 0.25}}
    first = run()
    facts = first.facts()
    assert facts["status"] == "finished"
    assert sorted(facts["label_error_rate_by_client"]) == [0, 0, 0, 1, 1, 1]
    assert [facts["noise"][name]["clients"] for name in noise] == [6, 3, 2, 6]
    assert "validation/accuracy" in first.rounds()[-1]
    assert sum(line["clients/dropped"] for line in first.rounds()) > 0
    record_noise(1)
    assert run().rounds()[-1]["validation/loss"] != first.rounds()[-1]["validation/loss"]
