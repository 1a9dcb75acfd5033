"""Corpora as users bring them, from the files to the run's record."""

import itertools
import os

import numpy as np
import pytest
import soundfile

import fedaudio
from fedaudio.data import survey
from fedaudio.workers import Workers
from fedaudio_builtin.datasets.folder import Folder
from fedaudio_builtin.datasets.manifest import Manifest


def write_tone(path, hertz, seconds=0.2):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.sin(np.arange(seconds * 16_000) * hertz / 2546) / 2, 16_000, "FLOAT")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "mes données" / "v 1"
    for number in range(16):
        label = ("low", "high")[number % 2]
        write_tone(root / label / f"s{number // 4}_{number}.wav", 300 + 2000 * (number % 2) + number)
    return root


@pytest.fixture
def run(root, tiny, tmp_path):
    def start(**changes):
        dataset = {"name": "folder", "root": str(root), "pattern": "(?P<speaker>.+)_"} | changes
        experiment = tiny | {"dataset": dataset, "federation": {"rounds": 1}}
        return fedaudio.run(experiment, out=tmp_path / "out", engine="reference", workers=2)

    return start


def test_bad_files_are_one_error_unless_they_are_skipped_and_recorded(run, root, tmp_path):
    os.truncate(root / "low/s0_0.wav", 3000)
    os.truncate(root / "high/s1_5.wav", 0)
    write_tone(root / "low/s2_8.wav", np.nan)
    named = r"(?s)3 of 16 clips.*skip_unreadable=true.*s1_5\.wav.*empty.*s0_0\.wav.*cut off.*s2_8\.wav.*NaN"
    with pytest.raises(fedaudio.UserError, match=named):
        run()
    assert not (tmp_path / "out").exists()

    results = run(skip_unreadable=True)
    facts = results.records[0].facts()
    assert results.ok and facts["partial"] == "3 of 16 clips skipped as unreadable"
    assert (facts["skipped"], facts["skipped_clips"]) == (3, ["high/s1_5", "low/s0_0", "low/s2_8"])
    write_tone(root / "low/s2_8.wav", 300)
    assert run(skip_unreadable=True).records[0].facts()["skipped"] == 2


def test_skipping_moves_no_other_clip_between_sides():
    clips = [fedaudio.Clip(name, 0) for name in "abcdef"]
    corpus = fedaudio.Corpus(clips, ["x"], {2: fedaudio.Fold([0, 2], [1, 5], [3, 4])}, groups=range(6))
    rest = corpus.skipping({"a", "d"})
    assert [clip.id for clip in rest.clips] == list("bcef") and rest.groups == [1, 2, 4, 5]
    assert rest.folds == {2: fedaudio.Fold([1], [0, 3], [2])}
    with pytest.raises(fedaudio.UserError, match="fold 2 has no clip that can be read"):
        corpus.skipping({"b", "f"})


def test_a_corpus_of_lfs_pointers_is_one_line_that_says_what_to_do(run, root):
    for path in root.glob("*/*.wav"):
        path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    with pytest.raises(
        fedaudio.UserError, match=r"None of the 16 clips.*Git LFS pointer.*git lfs pull"
    ) as error:
        run(skip_unreadable=True)
    assert str(error.value).count("LFS") == 1


def test_a_read_only_corpus_below_a_root_at_home_runs_and_is_left_as_it_was(run, root, tmp_path, monkeypatch):
    def stamps():
        return {path: path.stat().st_ctime_ns for path in [root.parent, *root.parent.rglob("*")]}

    monkeypatch.setenv("HOME", str(tmp_path))
    for path in stamps():
        path.chmod(0o555)
    before = stamps()
    try:
        assert run(root="~/mes données").ok and stamps() == before
    finally:
        for path in before:
            path.chmod(0o755)


def test_the_output_and_the_record_say_that_a_split_is_by_clip(root, tiny, tmp_path):
    experiment = tiny | {
        "dataset": {"name": "folder", "root": str(root)},
        "partitioner": {"name": "iid", "clients": 3},
    }
    results = fedaudio.run(experiment, out=tmp_path / "out", engine="reference", workers=2)
    assert "split is by clip" in str(results)
    assert "split is by clip" in results.records[0].facts()["notes"][0]


def test_a_manifests_run_follows_its_columns_but_not_its_place(root, tiny, tmp_path):
    def run(folder, sites):
        names = sorted(path.relative_to(folder) for path in folder.glob("*/*.wav"))
        rows = [f"{name},{name.parent},{name.name[:2]},{sites[n % 3]}" for n, name in enumerate(names)]
        (folder / "clips.csv").write_text("\n".join(["path,label,speaker,site", *rows]))
        experiment = tiny | {
            "dataset": {"name": "manifest", "path": str(folder / "clips.csv")},
            "partitioner": {"name": "column", "column": "site"},
            "federation": {"rounds": 1},
        }
        return fedaudio.run(experiment, out=tmp_path / "out", engine="reference", workers=2).records[0]

    first = run(root, "abc")
    moved = root.rename(tmp_path / "moved")
    assert run(moved, "abc") == first
    assert (first.facts()["clients"], run(moved, "abb").facts()["clients"]) == (3, 2)


def test_a_long_recording_is_digested_once_and_an_edit_to_it_is_seen(tmp_path, monkeypatch):
    digested, file_digest = [], survey.file_digest
    monkeypatch.setattr(survey, "file_digest", lambda path: digested.append(path) or file_digest(path))
    rows = [f"tape.wav,{n % 2},{n},{n + 1},{n // 2}" for n in range(4)]
    (tmp_path / "clips.csv").write_text("\n".join(["path,label,start,end,fold", *rows]))
    dataset, fingerprints = Manifest(path=tmp_path / "clips.csv"), []
    for hertz in 300, 300, 301:
        soundfile.write(tmp_path / "tape.wav", np.sin(np.arange(64_000) * hertz / 2546), 16_000)
        fingerprints.append(survey.survey(dataset, dataset.load(tmp_path), Workers(2)).fingerprint)
    survey.survey(dataset, dataset.load(tmp_path), Workers(2))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2] and len(digested) == 3


def test_other_formats_are_read_or_else_reported(root):
    tone = np.sin(np.arange(3200) / 5) / 2
    for suffix, kind, subtype in ("aif", "AIFF", None), ("au", "AU", None), ("opus", "OGG", "OPUS"):
        soundfile.write(root / "low" / f"{suffix}.{suffix}", tone, 16_000, subtype, format=kind)
    (root / "low/memo.m4a").write_bytes(b"\0\0\0\x18ftypM4A " + bytes(200))
    corpus = Folder(root=root).load(root)
    faults = survey.survey(Folder(root=root), corpus, Workers(2)).faults
    assert (len(corpus.clips), list(faults)) == (20, ["low/memo"])


def test_part_of_a_corpus_runs_and_is_not_set_beside_the_papers_figures(tmp_path):
    for word, speaker in itertools.product(("no", "up"), "abc"):
        write_tone(tmp_path / "speech_commands" / word / f"{speaker}_nohash_0.wav", 300 + ord(word[0]))
    (tmp_path / "speech_commands/testing_list.txt").write_text("no/c_nohash_0.wav\nup/c_nohash_0.wav")
    (tmp_path / "speech_commands/validation_list.txt").touch()
    experiment = {"extends": "speech_commands", "paper": {"best": "12.34"}, "seeds": [0]}
    changes = {
        "federation": {"rounds": 1, "clients_per_round": 2},
        "features.name": "mel",
        "trackers.wandb": False,
    }
    results = fedaudio.run(
        experiment, set=changes, data=tmp_path, out=tmp_path / "out", engine="reference", workers=2
    )
    shown = " ".join(str(results).split())
    assert results.records[0].facts()["partial"] == "2 of 35 words, 6 of 105,829 clips"
    assert "2 of 35 words" in shown and "not comparable" in shown and "12.34" not in shown
