from collections import Counter

import pandas as pd
import pytest

from fedaudio import UserError
from fedaudio_builtin.datasets.crema_d import CremaD

VOTES = {
    "1001_IEO_HAP_LO": "N",
    "1001_IEO_NEU_XX": "N:S",
    "1019_IEO_DIS_HI": "A",
    "1020_IEO_ANG_HI": "D",
    "1040_ITH_SAD_XX": "S",
    "1076_MTI_SAD_XX": "S",
    "1091_IEO_FEA_HI": "H",
}


def write_corpus(root, votes):
    (root / "AudioWAV").mkdir()
    (root / "processedResults").mkdir()
    rows = ['"","FileName","VoiceVote","MultiModalVote"']
    for n, (name, vote) in enumerate(votes.items()):
        (root / "AudioWAV" / f"{name}.wav").touch()
        rows.append(f'"{n}","{name}","F","{vote}"')
    (root / "processedResults" / "summaryTable.csv").write_text("\n".join(rows))
    return root


def labels(corpus):
    return {clip.id: corpus.classes[clip.label] for clip in corpus.clips}


@pytest.fixture
def root(tmp_path):
    return write_corpus(tmp_path, VOTES)


def test_the_label_is_an_outright_vote_for_one_of_four_emotions(root):
    assert labels(CremaD().load(root)) == {
        "1001_IEO_HAP_LO": "neutral",
        "1019_IEO_DIS_HI": "angry",
        "1040_ITH_SAD_XX": "sad",
        "1091_IEO_FEA_HI": "happy",
    }


def test_without_the_vote_table_acted_labels_are_the_way_on(root):
    (root / "processedResults" / "summaryTable.csv").unlink()
    with pytest.raises(UserError, match=r'https://\S+/summaryTable\.csv .* dataset\.labels = "acted"'):
        CremaD().load(CremaD().find(root))
    assert labels(CremaD(labels="acted").load(root)) == {
        "1001_IEO_HAP_LO": "happy",
        "1001_IEO_NEU_XX": "neutral",
        "1020_IEO_ANG_HI": "angry",
        "1040_ITH_SAD_XX": "sad",
    }


@pytest.mark.parametrize("kind", ["voted", "acted"])
def test_the_misspelt_file_is_the_same_clip(root, kind):
    expected = list(labels(CremaD(labels=kind).load(root)).items())
    (root / "AudioWAV" / "1040_ITH_SAD_X.wav").touch()
    assert list(labels(CremaD(labels=kind).load(root)).items()) == expected
    (root / "AudioWAV" / "1040_ITH_SAD_XX.wav").unlink()
    assert list(labels(CremaD(labels=kind).load(root)).items()) == expected


def test_missing_actors_do_not_move_the_others_between_folds(root):
    corpus = CremaD().load(root)
    tested = {n: [corpus.clips[i].speaker for i in fold.test] for n, fold in corpus.folds.items()}
    assert tested == {1: ["1001", "1019"], 3: ["1040"], 5: ["1091"]}
    assert corpus.partial == "3 of 5 folds, 4 of 91 actors, 4 of 4,798 clips"


@pytest.mark.parametrize(
    ("votes", "cause"),
    [
        ({}, "no fold has clips"),
        ({"1020_IEO_ANG_HI": "A", "1037_IEO_ANG_HI": "A"}, "only fold 2 has clips"),
        ({"1020_IEO_ANG_HI": "angry"}, "line 2: MultiModalVote is 'angry'"),
    ],
)
def test_an_unusable_copy_says_why(tmp_path, votes, cause):
    with pytest.raises(UserError, match=cause):
        CremaD().load(write_corpus(tmp_path, votes))


def test_the_real_corpus(real_data):
    root = CremaD().find(real_data)
    assert root == CremaD(root=real_data).find(root) == real_data / "CREMA-D"
    corpus = CremaD().load(root)
    assert (len(corpus.clips), corpus.metric, corpus.partial) == (4_798, "f1", None)
    votes = pd.read_csv(root / "processedResults/summaryTable.csv", index_col="FileName").MultiModalVote
    assert all(votes[name] == label[0].upper() for name, label in labels(corpus).items())
    runs = {1: (1001, 1019), 2: (1020, 1037), 3: (1038, 1055), 4: (1056, 1073), 5: (1074, 1091)}
    for n, (first, last) in runs.items():
        fold = corpus.folds[n]
        train, test = ({int(corpus.clips[i].speaker) for i in side} for side in (fold.train, fold.test))
        assert test == set(range(first, last + 1))
        assert train == set(range(1001, 1092)) - test


def test_the_real_corpus_by_acted_emotion(real_data):
    corpus = CremaD(labels="acted").load(real_data / "CREMA-D")
    script = pd.read_csv(real_data / "CREMA-D/SentenceFilenames.csv").Filename
    acted = Counter(name.split("_")[2] for name in script if name != "1076_MTI_SAD_XX")
    expected = {"neutral": acted["NEU"], "happy": acted["HAP"], "sad": acted["SAD"], "angry": acted["ANG"]}
    assert Counter(labels(corpus).values()) == expected
    assert corpus.partial is None
