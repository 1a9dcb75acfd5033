import itertools
import unicodedata

import pytest
from pydantic import ValidationError

from fedaudio import UserError
from fedaudio_builtin.datasets.folder import Folder

WORDS = [
    f"{word}/{who}_{take}.wav" for word in ("no", "yes") for who in ("007", "7", "NA") for take in (0, 1)
]
SPEAKER = "(?P<speaker>[^_]+)_"


def load(root, names=(), **options):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    dataset = Folder(root=root, **options)
    return dataset.load(dataset.find(root / "unused"))


def facts(corpus):
    return [(clip.id, corpus.classes[clip.label], clip.speaker) for clip in corpus.clips], corpus.folds


def speakers_tested(corpus):
    return sorted(sorted({corpus.clips[i].speaker for i in fold.test}) for fold in corpus.folds.values())


def test_folders_are_labels_and_the_split_says_that_it_is_by_clip(tmp_path):
    corpus = load(tmp_path, WORDS)
    assert facts(corpus)[0] == [(name.removesuffix(".wav"), name.split("/")[0], None) for name in WORDS]
    assert sorted(itertools.chain(*(fold.test for fold in corpus.folds.values()))) == list(range(12))
    assert list(corpus.folds) == [1, 2, 3, 4, 5]
    (note,) = corpus.notes
    assert note.startswith("The split is by clip")


def test_a_pattern_names_speakers_who_each_stay_on_one_side(tmp_path):
    corpus = load(tmp_path, WORDS, pattern=SPEAKER)
    assert speakers_tested(corpus) == [["007"], ["7"], ["NA"]]
    assert not corpus.notes


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("{label}_{speaker}.wav", r"(?P<label>\d)_(?P<speaker>.+)"),
        ("{label}_{speaker}.wav", r"^(?P<label>\d)_(?P<speaker>\w+)\.wav$"),
        ("{label}-{speaker}.WAV", r"(?P<label>[^-]+)-(?P<speaker>\w+)$"),
        ("{label}/{speaker}.flac", r"^(?P<speaker>[^/]+)"),
        ("{speaker}/deep/{label}.mp3", r"(?P<speaker>[^/]+)/deep/(?P<label>.+)"),
    ],
)
def test_ways_to_write_a_pattern(tmp_path, form, pattern):
    pairs = set(itertools.product("01", ("ann", "bo")))
    corpus = load(tmp_path, [form.format(label=a, speaker=b) for a, b in pairs], pattern=pattern)
    assert {fact[1:] for fact in facts(corpus)[0]} == pairs


def test_other_groups_are_columns_and_may_give_the_split(tmp_path):
    names = [f"{side}/{label}/{side[1]}.wav" for side in ("test", "train") for label in "ab"]
    corpus = load(tmp_path, names, pattern=r"(?P<split>\w+)/(?P<label>\w)/(?P<Site>\w)")
    assert (corpus.folds[1].train, corpus.folds[1].test) == ([2, 3], [0, 1])
    assert [clip.columns["site"] for clip in corpus.clips] == ["e", "e", "r", "r"]


def test_a_root_too_high_and_stray_files_change_nothing(tmp_path):
    strays = [
        ".DS_Store",
        "__MACOSX/é [1]/yes/a_0.wav",
        "é [1]/yes/._7_0.wav",
        "é [1]/yes/7_0.mp3",
        "é [1]/a.txt",
    ]
    names = [*(f"é [1]/{name}" for name in WORDS), *strays, "é [1]/_noise_/hum.wav"]
    messy = load(tmp_path / "messy", names, pattern=SPEAKER, ignore=["*_noise_/*"])
    assert facts(messy) == facts(load(tmp_path / "clean", WORDS, pattern=SPEAKER))


def test_a_link_back_up_lists_nothing_twice(tmp_path):
    expected = facts(load(tmp_path, WORDS))
    (tmp_path / "yes" / "again").symlink_to(tmp_path)
    assert facts(load(tmp_path)) == expected


def test_accents_are_the_same_however_the_system_writes_them(tmp_path):
    names = ["été/zoé_1.wav", "été/léa_1.wav", "hiver/zoé_1.wav"]
    apple = [unicodedata.normalize("NFD", name) for name in names]
    assert facts(load(tmp_path / "a", apple, pattern=SPEAKER)) == facts(
        load(tmp_path / "b", names, pattern=SPEAKER)
    )


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        ([], {}, "No such file"),
        (["a/notes.txt"], {}, "holds no audio"),
        (["a/1.wav", "a/2.wav"], {}, r"1\.wav is not in one of several label folders"),
        ([*WORDS, "stray.wav"], {}, r"stray\.wav is not in one"),
        (["train/a/1.wav", "test/a/1.wav"], {}, "any could be its label"),
        ([*WORDS, "no/odd.wav"], {"pattern": SPEAKER}, r"odd\.wav does not fit dataset\.pattern"),
        (["a.wav", "1.wav"], {"pattern": r"(?P<label>\d*)"}, "finds an empty label"),
        (["a1.wav", "a2.wav"], {"pattern": "(?P<label>a)"}, "Two classes are needed"),
        (WORDS, {"pattern": SPEAKER, "fold_count": 4}, r"each speaker on one side.*fold_count to 3"),
        (["a/x_1.wav", "b/x_1.wav"], {"pattern": SPEAKER}, "only room for 1. Give a split"),
    ],
)
def test_what_cannot_be_read_for_certain_names_the_cause(tmp_path, names, options, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path / "root", names, **options)


@pytest.mark.parametrize(
    ("pattern", "cause"), [("(", "not a regular expression"), ("*.wav", "not a"), ("(a)", "named")]
)
def test_a_bad_pattern(tmp_path, pattern, cause):
    with pytest.raises(ValidationError, match=cause):
        Folder(root=tmp_path, pattern=pattern)


def test_the_real_words_are_read_as_their_own_loader_reads_them(real_data):
    from fedaudio_builtin.datasets.speech_commands import SpeechCommands

    root = real_data / "mini_speech_commands"
    corpus = load(root, pattern="(?P<speaker>.+)_nohash")
    assert facts(corpus)[0] == facts(SpeechCommands().load(root))[0]
    assert all(abs(len(fold.test) - len(corpus.clips) / 5) < 10 for fold in corpus.folds.values())
