import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

import fedaudio

FRAME = 1024
STEP = 160
FRAMES_A_BLOCK = 256  # Working memory then does not grow with the clip.
REFERENCE_HZ = 100
SILENCE = 1e-10  # The power of -100 dB, which is mel's floor too.


class Pitch(fedaudio.Features):
    """Prosody every 10 ms: F0 by YIN in octaves above 100 Hz, voicing from 0 to 1, and energy in dB."""

    lowest: float = Field(default=60, ge=40)
    """The lowest F0 looked for, in Hz."""
    highest: float = Field(default=600, le=4000)
    """The highest F0 looked for, in Hz."""
    voiced_above: float = Field(default=0.6, ge=0, lt=1)
    """Where voicing is no more than this, F0 is interpolated from the voiced frames on either side."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.highest < 1.5 * self.lowest:
            raise ValueError("highest must be at least 1.5 times lowest")
        return self

    def extract(self, waveforms: Sequence[Tensor]) -> list[Tensor]:
        return [self._track(waveform.numpy()) for waveform in waveforms]

    def _track(self, samples: np.ndarray) -> Tensor:
        padded = np.pad(samples, FRAME // 2)
        block = FRAMES_A_BLOCK * STEP
        pieces = (padded[start : start + block - STEP + FRAME] for start in range(0, len(samples) + 1, block))
        f0, voicing, energy = np.concatenate([self._measure(piece) for piece in pieces], axis=1)
        octaves = np.zeros_like(f0)
        if len(voiced := np.flatnonzero(voicing > self.voiced_above)):
            octaves = np.interp(np.arange(len(f0)), voiced, np.log2(f0[voiced] / REFERENCE_HZ))
        return torch.from_numpy(np.stack([octaves, voicing, energy], axis=1)).float()

    def _measure(self, samples: np.ndarray) -> np.ndarray:
        """[3, frames]: F0 in Hz, voicing and energy."""
        import librosa  # Slow to import, and most runs never need it.

        # pYIN would decide voicing too, but takes thirty times as long.
        f0 = librosa.yin(
            samples,
            fmin=self.lowest,
            fmax=self.highest,
            sr=fedaudio.SAMPLE_RATE,
            frame_length=FRAME,
            hop_length=STEP,
            center=False,
        )
        frames = librosa.util.frame(samples, frame_length=FRAME, hop_length=STEP, axis=0)
        lags = math.ceil(fedaudio.SAMPLE_RATE / self.lowest) + 2
        products = librosa.autocorrelate(frames - frames.mean(axis=1, keepdims=True), max_size=lags)
        correlation = products / (FRAME - np.arange(lags))
        periods = np.rint(fedaudio.SAMPLE_RATE / f0).astype(int).clip(1, lags - 1)
        energy = 10 * np.log10(np.maximum(correlation[:, 0], SILENCE))
        return np.stack([f0, periodicity(correlation, periods), energy])


def periodicity(correlation: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """One less YIN's normalised difference at each frame's period. `correlation` is [frames, lags]."""
    difference = correlation[:, :1] - correlation
    frames = np.arange(len(periods))
    # Measured against the shorter lags, since a rumble also resembles itself a moment later.
    usual = difference.cumsum(axis=1)[frames, periods] / periods
    ratio = difference[frames, periods] / np.maximum(usual, SILENCE)
    return np.where(usual > SILENCE, 1 - ratio, 0).clip(0, 1)
