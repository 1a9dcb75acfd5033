import pandas as pd
import pytest

from fedaudio import UserError
from fedaudio_builtin.datasets.esc50 import CATEGORIES, Esc50, recordings

NAMES = ("1-100-A-0.wav", "1-100-B-0.wav", "3-7-A-49.wav", "._3-8-A-49.wav")


@pytest.mark.parametrize(
    "folders",
    [["audio"], ["audio/audio", "audio/audio/16000", "audio/audio/44100"]],
    ids=["published", "kaggle"],
)
def test_every_layout_gives_each_clip_once(tmp_path, folders):
    root = tmp_path / "ESC-50-master"
    for folder in folders:
        (root / folder).mkdir(parents=True)
        for name in NAMES:
            (root / folder / name).touch()
    assert Esc50().find(tmp_path) == root
    corpus = Esc50().load(root)
    assert [(clip.id, corpus.classes[clip.label], clip.source) for clip in corpus.clips] == [
        ("1-100-A-0", "dog", "100"),
        ("1-100-B-0", "dog", "100"),
        ("3-7-A-49", "hand_saw", "7"),
    ]
    assert {clip.path.parent for clip in corpus.clips} == {root / folders[0]}
    assert {number: fold.test for number, fold in corpus.folds.items()} == {1: [0, 1], 3: [2]}
    assert corpus.partial == "2 of 5 folds, 3 of 2,000 clips"


def test_a_folder_without_its_clips(tmp_path):
    with pytest.raises(UserError, match="no audio named"):
        Esc50().load(tmp_path)


def test_names_agree_with_the_makers_table(real_data):
    root = Esc50().find(real_data)
    table = pd.read_csv(root / "meta/esc50.csv", dtype=str)
    assert {(c.path.name, CATEGORIES[c.label], c.source) for c in recordings(root)} == set(
        zip(table.filename, table.category, table.src_file, strict=True)
    )
