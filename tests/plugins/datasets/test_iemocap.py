import shutil

import pytest

from fedaudio import Unavailable, UserError
from fedaudio_builtin.datasets.iemocap import Iemocap

EMOTIONS = {
    "M000": "neu",
    "F000": "hap",
    "F001": "exc",
    "M001": "sad",
    "F002": "ang",
    "M002": "fru",
    "M003": "xxx",
}


def write_dialog(session, dialog, emotions):
    evaluations = session / "dialog" / "EmoEvaluation"
    audio = session / "sentences" / "wav" / dialog
    (evaluations / "Categorical").mkdir(parents=True, exist_ok=True)
    audio.mkdir(parents=True)
    lines = ["% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]", ""]
    for turn, emotion in emotions.items():
        lines += [
            f"[1.2500 - 3.7500]\t{dialog}_{turn}\t{emotion}\t[2.5000, 3.0000, 2.0000]",
            "C-E1:\tAnger;\t()",
            "",
        ]
        (audio / f"{dialog}_{turn}.wav").touch()
        (audio / f"._{dialog}_{turn}.wav").touch()
    (evaluations / f"{dialog}.txt").write_text("\n".join(lines), newline="\r\n")
    (evaluations / f"._{dialog}.txt").write_bytes(b"\0\5\x16\7\xff")
    (evaluations / "Categorical" / f"{dialog}.txt").write_text("[not a verdict]")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "IEMOCAP_full_release"
    for n in range(1, 6):
        write_dialog(root / f"Session{n}", f"Ses0{n}F_impro01", EMOTIONS)
        write_dialog(root / f"Session{n}", f"Ses0{n}M_impro05a", {"F000": "sad"})
        write_dialog(root / f"Session{n}", f"Ses0{n}M_script01_1", {"M000": "neu"})
    return root


def test_improvised_turns_in_four_emotions_go_to_whoever_speaks(root):
    corpus = Iemocap().load(root)
    assert [(clip.id, corpus.classes[clip.label], clip.speaker) for clip in corpus.clips[:6]] == [
        ("Ses01F_impro01_F000", "happy", "1F"),
        ("Ses01F_impro01_F001", "happy", "1F"),
        ("Ses01F_impro01_F002", "angry", "1F"),
        ("Ses01F_impro01_M000", "neutral", "1M"),
        ("Ses01F_impro01_M001", "sad", "1M"),
        ("Ses01M_impro05a_F000", "sad", "1F"),
    ]
    assert corpus.clips[5].path == root / "Session1/sentences/wav/Ses01M_impro05a/Ses01M_impro05a_F000.wav"
    assert (corpus.metric, corpus.partial) == ("f1", "30 of 2,943 clips")


def test_each_fold_holds_out_one_session(root):
    corpus = Iemocap().load(root)
    assert list(corpus.folds) == [1, 2, 3, 4, 5]
    for n, fold in corpus.folds.items():
        train, test = ({corpus.clips[i].speaker for i in side} for side in (fold.train, fold.test))
        assert test == {f"{n}F", f"{n}M"}
        assert len(train - test) == len(train) == 8


def test_part_of_the_corpus_keeps_its_fold_numbers(root):
    shutil.rmtree(root / "Session1")
    shutil.rmtree(root / "Session3" / "sentences")
    corpus = Iemocap().load(root)
    assert list(corpus.folds) == [2, 4, 5]
    assert corpus.partial == "3 of 5 sessions, 18 of 2,943 clips"


def test_one_session_is_too_few(tmp_path):
    write_dialog(tmp_path / "Session2", "Ses02F_impro01", EMOTIONS)
    with pytest.raises(UserError, match=r"only session 2 .* Two sessions are needed"):
        Iemocap().load(tmp_path)


def test_a_damaged_label_file_is_named(root):
    (root / "Session2/dialog/EmoEvaluation/Ses02F_impro01.txt").write_text("\n[1.2500 - 3.7500]\tSes02F_im")
    with pytest.raises(UserError, match=r"Ses02F_impro01\.txt, line 2"):
        Iemocap().load(root)


def test_it_is_found_or_else_must_be_requested(root):
    assert Iemocap().find(root.parent) == Iemocap(root=root.parent).find(root) == root
    with pytest.raises(Unavailable, match=r"by request only.*sail\.usc\.edu"):
        Iemocap().find(root.parent / "absent")
