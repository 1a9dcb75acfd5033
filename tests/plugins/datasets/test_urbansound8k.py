import shutil

import pandas as pd
import pytest

from fedaudio import Segments, UserError
from fedaudio_builtin.datasets.urbansound8k import UrbanSound8K

TABLE = """slice_file_name,fsID,start,end,salience,fold,classID,class
7-3-0-0.wav,7,0.0,0.3,1,10,3,dog_bark
12-8-0-1.wav,12,0.5,4.5,1,2,8,siren
12-8-0-0.wav,12,0.0,4.0,1,2,8,siren
30-0-0-0.wav,30,0.0,4.0,2,5,0,air_conditioner
"""


def write_corpus(root, audio="audio", metadata="metadata", suffixes=("wav",)):
    for name in ("fold10/7-3-0-0", "fold2/12-8-0-0", "fold2/12-8-0-1", "fold2/._12-8-0-1"):
        (root / audio / name).parent.mkdir(parents=True, exist_ok=True)
        for suffix in suffixes:
            (root / audio / f"{name}.{suffix}").touch()
    (root / metadata).mkdir(exist_ok=True)
    (root / metadata / "UrbanSound8K.csv").write_text(TABLE)
    return root


@pytest.mark.parametrize(
    "layout",
    [{}, {"audio": ".", "metadata": "."}, {"suffixes": ("flac", "ogg")}, {"suffixes": ("WAV",)}],
    ids=["published", "kaggle", "converted", "capitals"],
)
def test_every_layout_gives_the_same_corpus(tmp_path, layout):
    root = write_corpus(tmp_path / "urbansound8k", **layout)
    assert UrbanSound8K().find(tmp_path) == UrbanSound8K(root=tmp_path).find(root) == root
    corpus = UrbanSound8K().load(root)
    assert [(clip.id, corpus.classes[clip.label], clip.source) for clip in corpus.clips] == [
        ("12-8-0-0", "siren", "12"),
        ("12-8-0-1", "siren", "12"),
        ("7-3-0-0", "dog_bark", "7"),
    ]
    assert all(clip.path.is_file() for clip in corpus.clips)
    assert {n: (f.train, f.test) for n, f in corpus.folds.items()} == {2: ([2], [0, 1]), 10: ([0, 1], [2])}
    assert corpus.partial == "2 of 10 folds, 3 of 8,732 clips"
    assert (corpus.metric, corpus.segments) == ("f1", Segments(3, 0.5, 1))


def test_one_fold_is_too_few(tmp_path):
    shutil.rmtree(write_corpus(tmp_path) / "audio" / "fold2")
    with pytest.raises(UserError, match=r"only fold 10 .* Two folds are needed"):
        UrbanSound8K().load(tmp_path)


def test_a_missing_table_is_named(tmp_path):
    shutil.rmtree(write_corpus(tmp_path) / "metadata")
    with pytest.raises(UserError, match=r"UrbanSound8K\.csv is neither here nor in metadata/"):
        UrbanSound8K().load(UrbanSound8K().find(tmp_path))


@pytest.mark.parametrize(("cells", "cause"), [("11,3", "fold is '11'"), ("10,10", "classID is '10'")])
def test_a_value_out_of_range_is_named(tmp_path, cells, cause):
    (write_corpus(tmp_path) / "metadata/UrbanSound8K.csv").write_text(TABLE.replace("10,3", cells))
    with pytest.raises(UserError, match=f"line 2: {cause}"):
        UrbanSound8K().load(tmp_path)


def test_the_real_corpus(real_data):
    root = UrbanSound8K().find(real_data)
    assert root == UrbanSound8K(root=real_data).find(root) == real_data / "UrbanSound8K"
    corpus = UrbanSound8K().load(root)
    assert corpus.partial == "3 of 10 folds, 2,598 of 8,732 clips"
    assert {n: len(fold.test) for n, fold in corpus.folds.items()} == {1: 873, 2: 888, 10: 837}
    for n, fold in corpus.folds.items():
        assert {corpus.clips[i].path for i in fold.test} == set(root.glob(f"audio/fold{n}/*.wav"))
    class_of = pd.read_csv(root / "metadata/UrbanSound8K.csv", index_col="slice_file_name")["class"]
    for clip in corpus.clips:
        assert corpus.classes[clip.label] == class_of[clip.path.name]
        assert clip.source == clip.path.name.split("-")[0]
