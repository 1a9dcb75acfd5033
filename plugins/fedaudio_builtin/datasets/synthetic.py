"""Invented words, spoken by invented people, from a source-filter model of speech."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, NonNegativeInt
from torch import Tensor

import fedaudio

_FOLDS, _FFT, _HOP = 5, 512, 128
_MOST_CLIPS = 5_000_000


class _Phone(NamedTuple):
    resonances: tuple[float, float, float]
    """In Hz, for an average adult."""
    voice: float
    hiss: float


_PHONES = {
    "a": _Phone((750, 1200, 2550), 1, 0),
    "e": _Phone((500, 1850, 2550), 1, 0),
    "i": _Phone((300, 2250, 3000), 0.8, 0),
    "o": _Phone((500, 880, 2450), 1, 0),
    "u": _Phone((320, 850, 2300), 0.8, 0),
    "m": _Phone((250, 1100, 2200), 0.15, 0),
    "s": _Phone((4800, 6000, 7000), 0, 0.1),
    "x": _Phone((2400, 3300, 4500), 0, 0.1),
    "f": _Phone((1400, 3800, 6500), 0, 0.03),
}
# Each is one sound away from another, often a faint one that noise covers.
_WORDS = ("sam", "xam", "sim", "fim", "mas", "mos", "mox", "mes", "fes", "fus", "mef", "muf", "xom", "xim")


@dataclass(frozen=True)
class _Speaker:
    pitch: float
    tract: float
    """Scales every resonance: a shorter throat is higher."""
    pace: float
    breath: float
    tilt: float
    accent: dict[str, np.ndarray]

    @classmethod
    def draw(cls, rng: Generator) -> "_Speaker":
        size = rng.uniform(-1, 1)
        return cls(
            pitch=155 * np.exp(0.5 * size + rng.normal(0, 0.08)),
            tract=np.exp(0.13 * size + rng.normal(0, 0.04)),
            pace=np.exp(rng.normal(0, 0.15)),
            breath=rng.uniform(0.02, 0.3),
            tilt=rng.uniform(0.3, 1.0),
            accent={name: np.exp(rng.normal(0, 0.07, 3)) for name in _PHONES},
        )


class Synthetic(fedaudio.Dataset):
    """Speech-like words generated in code. For trying things out, not for results.

    Speakers differ in pitch, vocal tract, pace, breathiness, accent, favourite words and how much they
    say. There are five folds of speakers.
    """

    speakers: int = Field(60, ge=_FOLDS, le=100_000)
    """How many people speak."""
    words: int = Field(8, ge=2, le=len(_WORDS))
    """How many classes there are."""
    clips_per_speaker: int = Field(40, ge=1, le=10_000)
    """On average; each speaker has from half as many to half as many again."""
    seed: NonNegativeInt = 0
    """Draws the speakers and their clips. It is apart from the training seed."""

    synthetic: ClassVar[bool] = True

    def load(self, root: Path) -> fedaudio.Corpus:
        if self.speakers * self.clips_per_speaker > _MOST_CLIPS:
            raise fedaudio.UserError(f"speakers × clips_per_speaker is past the limit of {_MOST_CLIPS:,}.")
        clips, folds = [], []
        for speaker in range(self.speakers):
            rng = np.random.default_rng([self.seed, 0, speaker])
            count = max(round(self.clips_per_speaker * rng.uniform(0.5, 1.5)), 1)
            labels = rng.choice(self.words, count, p=rng.dirichlet(np.full(self.words, 3.0)))
            for take, label in enumerate(labels.tolist()):
                clips.append(fedaudio.Clip(f"{speaker}/{take}", label, speaker=str(speaker)))
            folds += [speaker % _FOLDS + 1] * count
        return fedaudio.Corpus(clips, _WORDS[: self.words], fedaudio.Fold.leave_one_out(folds))

    def read(self, clip: fedaudio.Clip) -> Tensor:
        number, take = map(int, clip.id.split("/"))
        speaker = _Speaker.draw(np.random.default_rng([self.seed, 1, number]))
        return _say(_WORDS[clip.label], speaker, np.random.default_rng([self.seed, 2, number, take]))


def _say(word: str, speaker: _Speaker, rng: Generator) -> Tensor:
    """A buzz and a hiss, through resonances that glide from each phone to the next."""
    durations = np.array([0.09, 0.15, 0.09]) * speaker.pace * np.exp(rng.normal(0, 0.15, 3))
    edges = rng.uniform(0.03, 0.1) + np.concatenate([[0], durations.cumsum()])
    samples = round((edges[-1] + rng.uniform(0.03, 0.1)) * fedaudio.SAMPLE_RATE)
    time = np.arange(samples) / fedaudio.SAMPLE_RATE
    held = np.stack([edges[:-1] + 0.25 * durations, edges[1:] - 0.25 * durations], axis=1).ravel()
    phones = [_PHONES[name] for name in word]

    def loudness(levels: list[float]) -> np.ndarray:
        varied = np.repeat(levels * np.exp(rng.normal(0, 0.3, len(levels))), 2)
        return np.interp(time, [edges[0], *held, edges[-1]], [0, *varied, 0])

    pitch = speaker.pitch * np.exp(rng.normal(0, 0.06) + rng.normal(-0.3, 0.4) * time)
    cycles = np.floor(pitch.cumsum() / fedaudio.SAMPLE_RATE)
    buzz = np.diff(cycles, prepend=0) * np.sqrt(fedaudio.SAMPLE_RATE / speaker.pitch)
    hiss = rng.standard_normal(samples)
    source = loudness([p.voice for p in phones]) * (buzz + speaker.breath * hiss)
    source += loudness([p.hiss for p in phones]) * hiss

    aims = np.array([p.resonances * speaker.accent[name] for name, p in zip(word, phones, strict=True)])
    aims *= speaker.tract * np.exp(rng.normal(0, 0.05, aims.shape))
    hertz = np.fft.rfftfreq(_FFT, 1 / fedaudio.SAMPLE_RATE)[:, None]
    frame_times = np.arange(samples // _HOP + 1) * _HOP / fedaudio.SAMPLE_RATE
    tracks = [np.interp(frame_times, held, np.repeat(aim, 2)) for aim in aims.T]
    gain = sum(1 / (1 + ((hertz - track) / (50 + 0.05 * track)) ** 2) for track in tracks)
    gain = gain * (1 + hertz / 1000) ** -speaker.tilt

    window = torch.hann_window(_FFT, dtype=torch.float64)
    spectrum = torch.stft(torch.from_numpy(source), _FFT, _HOP, window=window, return_complex=True)
    speech = torch.istft(spectrum * torch.from_numpy(gain), _FFT, _HOP, window=window, length=samples)
    room = torch.from_numpy(rng.standard_normal(samples)) * speech.std() * 10 ** (-rng.uniform(35, 50) / 20)
    return ((speech + room) * rng.uniform(0.2, 0.9) / speech.abs().max()).float()
