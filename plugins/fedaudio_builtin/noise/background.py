import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
import soundfile
import torch
from numpy.random import Generator
from pydantic import Field, PrivateAttr
from torch import Tensor

import fedaudio
from fedaudio_builtin.datasets import esc50
from fedaudio_builtin.datasets.listing import audio_below
from fedaudio_builtin.noise.mixing import mix

_SECONDS_READ = 10  # Of a longer recording, so that a clip's cost does not grow with it.
_QUIETEST = 0.1  # A stretch has sound if it has this share of the loudest one's power.
_TRIES = 200


class Recording(NamedTuple):
    """Plain text, since thousands travel to a worker with each chunk of clips."""

    name: str
    path: str
    category: str
    source: str | None


class Background(fedaudio.Noise):
    """A stretch of a recording, from ESC-50 or any folder, at an exact signal-to-noise ratio in each clip."""

    snr_db: Annotated[float, Field(ge=-100, le=100, title="SNR of background noise, dB"), fedaudio.PerClient]
    """10 log10(signal power / noise power). Also a range, "0 to 30", or shares of clients, "30% at 10"."""
    root: Path | None = None
    """A folder of recordings, whose subfolders are the categories. By default, ESC-50 in the data folder."""
    categories: tuple[str, ...] = ()
    """Use only these, such as ["rain", "wind"]. By default, all."""
    exclude: tuple[str, ...] = ()
    """Categories, or recordings by name, to leave out."""

    incidental: ClassVar[set[str]] = {"root"}
    _recordings: list[Recording] = PrivateAttr(default_factory=list)

    def downloads(self) -> Sequence[fedaudio.Download]:
        return esc50.Esc50(root=self.root).downloads()

    def files(self, data: Path) -> Sequence[Path]:
        found = _list(self.root) if self.root else _list_esc50(esc50.Esc50().find(data))
        categories = {each.category for each in found}
        wanted, unwanted = set(map(_plain, self.categories)), set(map(_plain, self.exclude))
        known = {*categories, *esc50.CATEGORIES, *(_plain(each.name) for each in found)}
        if unknown := (wanted - categories) | (unwanted - known):
            there = ", ".join(sorted(categories - {""})) or "none, since it has no subfolders"
            raise fedaudio.UserError(
                f"The background recordings have no category {min(unknown)}. They have: {there}."
            )
        kept = [
            each
            for each in found
            if each.category in (wanted or categories) and not unwanted & {each.category, _plain(each.name)}
        ]
        if not kept:
            raise fedaudio.UserError("`exclude` leaves no background recording.")
        self._recordings = kept
        return [Path(each.path) for each in kept]

    def for_corpus(self, corpus: fedaudio.Corpus) -> Self:
        """Without the corpus's own files and sources, which would put test audio into training clips."""
        sources = {clip.source for clip in corpus.clips} - {None}
        paths = {each.path for each in self._recordings}
        names = {os.path.basename(path) for path in paths}  # noqa: PTH119
        own = {os.path.realpath(c.path) for c in corpus.clips if c.path and c.path.name in names}
        shared = {
            each.name
            for each in self._recordings
            if each.source in sources or (own and os.path.realpath(each.path) in own)
        }
        fitted = self.model_copy(update={"exclude": (*self.exclude, *sorted(shared))})
        fitted._recordings = [each for each in self._recordings if each.name not in shared]
        if shared and not fitted._recordings:
            raise fedaudio.UserError(
                "Every background recording is part of the corpus, so test audio would be trained on. "
                "Give noise.background.root another folder."
            )
        return fitted

    def describe(self, classes: int) -> dict[str, float]:
        return {"recordings": len(self._recordings)}

    def corrupt_audio(self, waveform: Tensor, rng: Generator) -> Tensor:
        recordings = self._recordings
        for _ in range(_TRIES):
            path = recordings[rng.integers(len(recordings))].path
            sound = _trimmed(_read_some(path, len(waveform), rng))
            if sound.min() < sound.max():
                return mix(waveform, torch.from_numpy(stretch(sound, len(waveform), rng)), self.snr_db)
        raise fedaudio.UserError(f"{_TRIES} draws of background recordings found only silence, as in {path}.")


def stretch(sound: np.ndarray, length: int, rng: Generator) -> np.ndarray:
    """`length` samples that have sound, from a random start. A shorter sound is repeated."""
    sound = sound - float(sound.mean(dtype=np.float64))  # An offset has power, but cannot be heard.
    if len(sound) <= length:
        return np.resize(np.roll(sound, rng.integers(len(sound))), length)
    step = max(length // 100, 1)  # Starts this far apart are plenty, and far quicker to weigh.
    blocks = sound[: len(sound) // step * step].reshape(-1, step).astype(np.float64)
    energy = np.concatenate([[0], np.einsum("ij,ij->i", blocks, blocks).cumsum()])
    starts = np.arange((len(sound) - length) // step + 1)
    powers = energy[starts + length // step] - energy[starts]
    start = step * rng.choice(starts[powers >= _QUIETEST * powers.max()])
    return sound[start : start + length]


def _trimmed(sound: np.ndarray) -> np.ndarray:
    """Without the digital silence that pads it at either end."""
    audible = sound != 0
    return sound[audible.argmax() : len(sound) - audible[::-1].argmax()]


def _read_some(path: str, length: int, rng: Generator) -> np.ndarray:
    seconds, span = max(math.ceil(length / fedaudio.SAMPLE_RATE), _SECONDS_READ), None
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(path) as file:  # read_audio will say why.
        if (spare := file.frames / file.samplerate - seconds) > 0:
            # Starts beyond either end are moved in, or the ends would hardly ever be heard.
            start = min(max(rng.uniform(-seconds / 2, spare + seconds / 2), 0), spare)
            span = start, start + seconds
    return fedaudio.read_audio(path, span).numpy()


def _list(root: Path) -> list[Recording]:
    if any(any(root.glob(landmark)) for landmark in esc50.Esc50.landmarks):
        return _list_esc50(root)
    if not root.is_dir():
        raise fedaudio.Unavailable(f"There is no folder {root} of background recordings.")
    if not (files := audio_below(root)):
        raise fedaudio.UserError(f"{root} holds no audio files to use as background.")
    return [
        Recording(name, str(path), _plain(name.partition("/")[0]) if "/" in name else "", None)
        for name, path in files.items()
    ]


def _list_esc50(root: Path) -> list[Recording]:
    return [Recording(c.id, str(c.path), esc50.CATEGORIES[c.label], c.source) for c in esc50.recordings(root)]


def _plain(name: str) -> str:
    return "_".join(name.casefold().split())
