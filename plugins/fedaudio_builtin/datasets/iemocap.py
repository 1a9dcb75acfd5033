import re
from collections.abc import Iterator
from pathlib import Path

from fedaudio import Clip, Corpus, Dataset, UserError
from fedaudio_builtin.datasets.listing import audio_files, cross_validation, names_in, shortfall
from fedaudio_builtin.datasets.metadata import read_lines

_CLASSES = ("neutral", "happy", "sad", "angry")
_LABELS = {"neu": 0, "hap": 1, "exc": 1, "sad": 2, "ang": 3}
_SESSIONS = range(1, 6)
_IMPROVISED = re.compile(r"(?P<dialog>Ses\d+[FM]_impro\d+[a-z]?)\.txt")
# The F or M after the session is the same all through a dialog. The last one says who speaks.
_VERDICT = re.compile(r"\[.*?\]\s+(?P<utterance>Ses\w+_(?P<sex>[FM])\w+)\s+(?P<emotion>[a-z]{3})\b")


class Iemocap(Dataset):
    """IEMOCAP's improvised dialogs: 4 emotions from 10 actors, scored by macro-F1, one session out."""

    folder = "IEMOCAP"
    landmarks = ("Session[1-5]/dialog", "Session[1-5]/sentences")
    how_to_get = (
        "IEMOCAP is licensed by request only: apply at https://sail.usc.edu/iemocap/iemocap_release.htm "
        "and unpack the release into that folder."
    )

    def load(self, root: Path) -> Corpus:
        clips: list[Clip] = []
        session_of_clip: list[int] = []
        for session in _SESSIONS:
            for clip in _improvised_clips(root / f"Session{session}", session):
                clips.append(clip)
                session_of_clip.append(session)
        folds = cross_validation(root, session_of_clip, unit="session")
        return Corpus(
            clips=clips,
            classes=_CLASSES,
            folds=folds,
            metric="f1",
            partial=shortfall(sessions=(len(folds), len(_SESSIONS)), clips=(len(clips), 2_943)),
        )


def _improvised_clips(folder: Path, session: int) -> Iterator[Clip]:
    evaluations = folder / "dialog" / "EmoEvaluation"
    for name in names_in(evaluations):
        if improvised := _IMPROVISED.fullmatch(name):
            audio = audio_files(folder / "sentences" / "wav" / improvised["dialog"])
            for utterance, (sex, emotion) in sorted(_verdicts(evaluations / name).items()):
                if emotion in _LABELS and utterance in audio:
                    yield Clip(utterance, _LABELS[emotion], audio[utterance], speaker=f"{session}{sex}")


def _verdicts(path: Path) -> dict[str, tuple[str, str]]:
    """For each utterance, who speaks (F or M) and the emotion that the evaluators agreed on."""
    verdicts = {}
    for number, line in enumerate(read_lines(path), start=1):
        if not line.startswith("["):
            continue
        verdict = _VERDICT.match(line)
        if not verdict:
            raise UserError(f"{path}, line {number}: expected [start - end], an utterance and an emotion.")
        verdicts[verdict["utterance"]] = verdict["sex"], verdict["emotion"]
    return verdicts
