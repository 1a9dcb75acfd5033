import bisect
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from fedaudio import Clip, Corpus, Dataset, Download, Staging, UserError, read_audio
from fedaudio_builtin.datasets.listing import audio_files, cross_validation, require_whole, shortfall
from fedaudio_builtin.datasets.metadata import read_table

_CLASSES = ("neutral", "happy", "sad", "angry")
# A vote is an emotion's initial, and the six emotions in file names have six different initials.
_LABELS = {"N": 0, "H": 1, "S": 2, "A": 3}
_PUBLISHED_CLIPS = {"voted": 4_798, "acted": 4_899}
_ACTORS = range(1001, 1092)
_FIRST_ACTOR_OF_FOLD = (1001, 1020, 1038, 1056, 1074)
_NAME = re.compile(r"(?P<actor>\d{4})_[A-Z]{3}_(?P<initial>[A-Z])[A-Z]{2}_[A-Z]{2}")
_MISSPELT = {"1040_ITH_SAD_X": "1040_ITH_SAD_XX"}  # In older copies.
_ALL_ZEROS = "1076_MTI_SAD_XX"
_VOTES = "processedResults/summaryTable.csv"
_VOTES_ADDRESS = f"https://raw.githubusercontent.com/CheyneyComputerScience/CREMA-D/master/{_VOTES}"
_AUDIO_ADDRESS = "https://media.githubusercontent.com/media/CheyneyComputerScience/CREMA-D/master/AudioWAV"
_MIRROR = "https://gitlab.com/cs-cooper-lab/crema-d-mirror"
_FILES = 7_442


class _Vote(BaseModel):
    name: str = Field(alias="FileName", min_length=1)
    winners: str = Field(alias="MultiModalVote", pattern=r"^[ADFHNS](:[ADFHNS])*$")  # A tie reads "N:S".


def _fetch(staging: Staging) -> None:
    """There are no checksums: the vote table names every file, and each must decode."""

    def check_votes(table: Path) -> None:
        require_whole(shortfall(votes=(len(_read_votes(table)), _FILES)))

    def fetch_audio(names: Iterable[str]) -> None:
        urls = {f"AudioWAV/{name}.wav": f"{_AUDIO_ADDRESS}/{name}.wav" for name in sorted(names)}
        staging.files(urls, verify=read_audio)

    names = _read_votes(staging.file(_VOTES_ADDRESS, _VOTES, verify=check_votes))
    try:
        fetch_audio(set(names) - set(_MISSPELT.values()))
        try:
            fetch_audio(_MISSPELT.values())
        except UserError:
            fetch_audio(_MISSPELT)
    except UserError as error:
        raise UserError(
            f"{str(error).rstrip('.')}. The same command goes on from there. If the repository's Git LFS "
            f"quota has run out, clone its makers' mirror, {_MIRROR}."
        ) from error


class CremaD(Dataset):
    """CREMA-D: 4 emotions from 91 actors, scored by macro-F1 over 5 folds of actors."""

    labels: Literal["voted", "acted"] = "voted"
    """The emotion that raters voted for, as in the paper, or the acted one in the file's name."""

    folder = "CREMA-D"
    landmarks = ("AudioWAV",)
    how_to_get = f"CREMA-D is at https://github.com/CheyneyComputerScience/CREMA-D and {_MIRROR}, in Git LFS."
    download = Download("CREMA-D", folder, "ODbL 1.0", 606_000_000, _fetch)

    def load(self, root: Path) -> Corpus:
        votes = _read_votes(root / _VOTES) if self.labels == "voted" else None
        audio = {_MISSPELT.get(stem, stem): path for stem, path in audio_files(root / "AudioWAV").items()}
        clips = []
        actor_of_clip = []
        for stem, path in audio.items():
            name = _NAME.fullmatch(stem)
            if not name or int(name["actor"]) not in _ACTORS or stem == _ALL_ZEROS:
                continue
            emotion = name["initial"] if votes is None else votes.get(stem)
            if emotion in _LABELS:
                clips.append(Clip(stem, _LABELS[emotion], path, speaker=name["actor"]))
                actor_of_clip.append(int(name["actor"]))
        folds = cross_validation(root, [bisect.bisect(_FIRST_ACTOR_OF_FOLD, a) for a in actor_of_clip])
        return Corpus(
            clips=clips,
            classes=_CLASSES,
            folds=folds,
            metric="f1",
            partial=shortfall(
                folds=(len(folds), len(_FIRST_ACTOR_OF_FOLD)),
                actors=(len(set(actor_of_clip)), len(_ACTORS)),
                clips=(len(clips), _PUBLISHED_CLIPS[self.labels]),
            ),
        )


def _read_votes(table: Path) -> dict[str, str]:
    if not table.is_file():
        raise UserError(
            f"CREMA-D's vote table is missing. Save {_VOTES_ADDRESS} as {table}. "
            'Or set dataset.labels = "acted" to use the emotions in the file names, '
            "which are not the paper's labels."
        )
    return {_MISSPELT.get(vote.name, vote.name): vote.winners for vote in read_table(table, _Vote)}
