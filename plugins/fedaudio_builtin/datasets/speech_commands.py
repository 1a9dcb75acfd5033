import functools
import hashlib
import re
from pathlib import Path

from fedaudio import Clip, Corpus, Dataset, Download, Fold, Staging, UserError
from fedaudio_builtin.datasets.listing import audio_files, names_in, shortfall
from fedaudio_builtin.datasets.metadata import read_lines

_NAME = re.compile(r"(?P<speaker>.+)_nohash_\d+")
_LISTS = {"validation": "validation_list.txt", "test": "testing_list.txt"}
_ADDRESS = "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz"
_CHECKSUM = "sha256:af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58"


def _fetch(staging: Staging) -> None:
    staging.archive(_ADDRESS, _CHECKSUM)


class SpeechCommands(Dataset):
    """Speech Commands v0.02: 35 spoken words from 2,618 speakers, scored by accuracy on the test list."""

    folder = "speech_commands"
    landmarks = ("*/[!.]*_nohash_*",)
    how_to_get = f"Speech Commands is at {_ADDRESS}."
    download = Download("Speech Commands v0.02", folder, "CC BY 4.0", 2_428_923_189, _fetch)

    def load(self, root: Path) -> Corpus:
        words: list[str] = []
        clips: list[Clip] = []
        for word in names_in(root):
            # _background_noise_ drops out here: none of its files is named after a speaker.
            spoken = [
                Clip(f"{word}/{stem}", label=len(words), path=path, speaker=name["speaker"])
                for stem, path in audio_files(root / word).items()
                if (name := _NAME.fullmatch(stem))
            ]
            if spoken:
                words.append(word)
                clips += spoken
        if not clips:
            raise UserError(f"{root}: no audio named <word>/<speaker>_nohash_<n>.wav.")
        return Corpus(
            clips=clips,
            classes=words,
            folds={1: _published_split(root, clips)},
            metric="accuracy",
            partial=shortfall(words=(len(words), 35), clips=(len(clips), 105_829)),
        )


def _published_split(root: Path, clips: list[Clip]) -> Fold:
    if all((root / name).is_file() for name in _LISTS.values()):
        rule = " and ".join(_LISTS.values())
        listed = {clip_id: side for side, name in _LISTS.items() for clip_id in _listed_ids(root / name)}
        sides = [listed.get(clip.id, "training") for clip in clips]
    else:
        rule = "the hash of each speaker's id"
        sides = [_side_by_hash(clip.speaker) for clip in clips]
    for side in ("training", "test"):
        if side not in sides:
            raise UserError(f"{root}: by {rule}, none of the {len(clips):,} clips here is a {side} clip.")
    return Fold(
        train=[i for i, side in enumerate(sides) if side == "training"],
        test=[i for i, side in enumerate(sides) if side == "test"],
    )


def _listed_ids(path: Path) -> list[str]:
    return [line.strip().replace("\\", "/").partition(".")[0] for line in read_lines(path)]


@functools.cache
def _side_by_hash(speaker: str) -> str:
    """The rule by which the corpus's makers drew up the two lists."""
    digest = int(hashlib.sha1(speaker.encode(), usedforsecurity=False).hexdigest(), 16)
    percent = digest % 2**27 * 100 / (2**27 - 1)
    return "validation" if percent < 10 else "test" if percent < 20 else "training"
