import pytest

from fedaudio import UserError
from fedaudio_builtin.datasets.manifest import Manifest

CLEAN = """path,label,speaker,start,end,site
audio/a.wav,NA,007,0,1.5,north
audio/a.wav,yes,007,1.5,3,north
audio/b.wav,NA,7,,,north
audio/c.wav,yes,7,,,north
audio/d.wav,NA,zoé,0.25,,south
audio/e.wav,yes,zoé,,2,south
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture
def load(tmp_path):
    def read(text, **options):
        (tmp_path / "clips.csv").write_bytes(text.replace("HERE", str(tmp_path)).encode())
        dataset = Manifest(path=tmp_path / "clips.csv", **options)
        return dataset.load(dataset.find(tmp_path / "unused"))

    return read


def with_column(name, values):
    lines = zip(CLEAN.splitlines(), [name, *values.split()], strict=True)
    return "\n".join(f"{line},{value.strip('-')}" for line, value in lines)


def sides_tested(corpus):
    return sorted(list(fold.test) for fold in corpus.folds.values())


def test_every_column_reaches_the_clip_as_text(load, tmp_path):
    corpus = load(CLEAN)
    assert corpus.classes == ["NA", "yes"]
    assert [(c.path.name, c.label, c.speaker, c.source, c.span, c.columns) for c in corpus.clips] == [
        ("a.wav", 0, "007", "a.wav", (0, 1.5), {"site": "north"}),
        ("a.wav", 1, "007", "a.wav", (1.5, 3), {"site": "north"}),
        ("b.wav", 0, "7", None, None, {"site": "north"}),
        ("c.wav", 1, "7", None, None, {"site": "north"}),
        ("d.wav", 0, "zoé", None, (0.25, 1e9), {"site": "south"}),
        ("e.wav", 1, "zoé", None, (0, 2), {"site": "south"}),
    ]
    assert {clip.path.parent for clip in corpus.clips} == {tmp_path / "audio"}
    assert (sides_tested(corpus), corpus.notes) == ([[0, 1], [2, 3], [4, 5]], [])


SPELLINGS = {
    "BOM": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",250"),
    "tabs": CLEAN.replace(",", "\t"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "title row": "My clips, 2024\n\n" + CLEAN,
    "capitals": HEADER.title() + "".join(ROWS),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "index column": "," + HEADER + "".join(f"{n},{row}" for n, row in enumerate(ROWS)),
    "empty columns": with_column("split", "- - - - - -").replace("\n", ",,\n") + ",,",
    "other order": HEADER + "".join(reversed(ROWS)),
    "repeated rows": CLEAN + CLEAN,
    "backslashes": CLEAN.replace("/", "\\"),
    "dots": CLEAN.replace("audio/", "./audio/"),
    "absolute": CLEAN.replace("audio/", "HERE/audio/"),
    "decomposed": CLEAN.replace("é", "e\u0301", 1),
    "all at once": "\ufeffClips\r\n\r\n"
    + CLEAN.replace("path", "Path").replace(",", ";").replace("\n", "\r\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_ordinary_spelling_gives_the_same_corpus(load, spelling):
    assert load(SPELLINGS[spelling]) == load(CLEAN)


def test_root_is_where_the_audio_is(load, tmp_path):
    moved = load(CLEAN, root=tmp_path / "elsewhere")
    assert moved.clips[0].path == tmp_path / "elsewhere/audio/a.wav"
    assert [clip.id for clip in moved.clips] == [clip.id for clip in load(CLEAN).clips]


@pytest.mark.parametrize("group_by", ["Site", ["site"]])
def test_a_named_column_stays_on_one_side(load, group_by):
    corpus = load(CLEAN, group_by=group_by)
    assert (sides_tested(corpus), corpus.groups) == ([[0, 1, 2, 3], [4, 5]], [0, 0, 0, 0, 1, 1])


def test_a_source_binds_the_speakers_that_share_it(load):
    assert sides_tested(load(with_column("source", "- - - tape tape -"))) == [[0, 1], [2, 3, 4, 5]]


def test_without_speakers_a_file_that_is_cut_up_still_stays_together(load):
    corpus = load(CLEAN.replace("speaker", "who"))
    assert sides_tested(corpus) == [[0, 1], [2], [3], [4], [5]]
    assert corpus.notes[0].startswith("The split is by source: no speaker is named")


def test_the_notes_say_when_the_split_is_by_clip(load):
    assert load("path,label\na,0\nb,1\nc,0\nd,1").notes[0].startswith("The split is by clip: no speaker")
    assert "by clip for the 2 of 6 that name no speaker" in load(CLEAN.replace(",7,", ",,")).notes[0]


def test_a_given_split_is_kept_with_its_validation_clips(load):
    corpus = load(with_column("split", "Train training dev Validation TEST test"))
    (fold,) = corpus.folds.values()
    assert (fold.train, fold.validation, fold.test, corpus.notes) == ([0, 1], [2, 3], [4, 5], [])


def test_a_given_split_that_leaks_or_lacks_a_class_says_so(load):
    assert load(with_column("split", "train test train test train test")).notes == [
        "The given split has speaker 007 and 2 more on both sides.",
        "The given split has source a.wav on both sides.",
        "Fold 1 tests on class yes with no clip to train on.",
    ]


@pytest.mark.parametrize("values", ["1 1 1 1 3 3", "1.0 1 01 fold1 Fold_3 3", "0 0 0 0 2 2"])
def test_given_folds_are_numbered_from_one(load, values):
    corpus = load(with_column("fold", values))
    assert {number: fold.test for number, fold in corpus.folds.items()} == {1: [0, 1, 2, 3], 3: [4, 5]}
    assert bool(corpus.notes) == values.startswith("0")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (CLEAN.replace("label", "class"), {}, "no row names the columns path, label"),
        (HEADER, {}, "lists no clips"),
        (CLEAN.replace("site", "Label"), {}, "two columns are named label"),
        (CLEAN.replace("b.wav,NA", "b.wav,"), {}, "line 4: the label is empty"),
        (CLEAN + "audio/b.wav,yes,7,,,north", {}, "line 8: audio/b.wav is listed earlier with other values"),
        (CLEAN.replace(",3,", ",0:03,"), {}, "line 3: end is '0:03'. It should be in seconds"),
        (CLEAN.replace(",3,", ",nan,"), {}, "line 3: end is 'nan'"),
        (CLEAN.replace(",3,", ',"1,600",'), {}, "line 3: end is '1,600', which could be 1.600 or 1600"),
        (CLEAN.replace(",3,", ",1,"), {}, "line 3: the clip starts at 1.5 s"),
        (with_column("split", "train train train - test test"), {}, "line 5: split is ''"),
        (with_column("split", "train train train train val val"), {}, "no test clip"),
        (with_column("fold", "1 1 2 2 x 2"), {}, "line 6: fold is 'x'"),
        (with_column("fold", "1 1 1 1 1 1"), {}, "from 2 to 1,000 folds, not 1"),
        (with_column("fold", "1 1 2 2 2 2"), {"fold_count": 3}, "gives its own split"),
        (with_column("fold", "1 1 2 2 2 2").replace("site", "split"), {}, "both a split and a fold"),
        (CLEAN.replace("e.wav,yes", "e.wav,Yes"), {}, "line 7: label is 'Yes', and elsewhere 'yes'"),
        (CLEAN.replace("yes,zoé", "yes,Zoé"), {}, "line 7: speaker is 'Zoé', and elsewhere 'zoé'"),
        (CLEAN.replace("2,south", "2,south."), {"group_by": "site"}, "line 7: site is 'south.'"),
        (CLEAN, {"group_by": "sight"}, "has no sight. It has speaker, source, site"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_wrong_or_ambiguous_names_the_cause(load, text, options, cause):
    with pytest.raises(UserError, match=cause):
        load(text, **options)
