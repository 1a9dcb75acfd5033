"""One clip, clean and as it is trained on."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from fedaudio.audio import SAMPLE_RATE
from fedaudio.components.corpus import Clip
from fedaudio.data.split import Split
from fedaudio.errors import UserError
from fedaudio.randomness import keyed_rng


class Sample(NamedTuple):
    clip: Clip
    waveforms: dict[str, np.ndarray]
    """Under "clean", and under "noisy" if noise reaches it."""

    @property
    def snr_db(self) -> float | None:
        """As measured, where the noise is something added."""
        clean, noisy = (self.waveforms.get(name, np.empty(0)).astype(float) for name in ("clean", "noisy"))
        if clean.shape != noisy.shape or not clean.any() or (clean == noisy).all():
            return None
        return 10 * math.log10(np.sum(clean**2) / np.sum((noisy - clean) ** 2))

    def write(self, folder: Path) -> None:
        """Both are turned down alike if either would clip."""
        peak = max(1.0, *(float(np.abs(waveform).max()) for waveform in self.waveforms.values()))
        for name, waveform in self.waveforms.items():
            soundfile.write(folder / f"{name}.wav", waveform / peak, SAMPLE_RATE, "PCM_24")


def sample(split: Split, clip_id: str | None) -> Sample:
    """The named clip, or else a training clip that the audio noise reaches."""
    side, index = _choose(split) if clip_id is None else _find(split, clip_id)
    clip, exposure, extraction = split.clips(side)[index], split.exposures[side], split.extractions[side]
    levels = [exposure.levels[name][exposure.owners[index]] for name in extraction.noise]
    waveforms = {"clean": extraction.waveform(clip, [math.nan] * len(levels)).numpy()}
    if np.isfinite(levels).any():
        waveforms["noisy"] = extraction.waveform(clip, levels).numpy()
    return Sample(clip, waveforms)


def _choose(split: Split) -> tuple[str, int]:
    reached = np.zeros(split.population, bool)
    for name in split.extractions["train"].noise:
        reached |= np.isfinite(split.exposures["train"].levels[name])
    # The first in one fixed order, so that a table's settings show the same clip where they can.
    order = keyed_rng("sample").permutation(len(split.owners))
    return "train", int(order[reached[split.owners[order]].argmax()])


def _find(split: Split, clip_id: str) -> tuple[str, int]:
    for side in split.sides:
        if clip_id in (ids := [clip.id for clip in split.clips(side)]):
            return side, ids.index(clip_id)
    raise UserError(f"Fold {split.fold} has no clip {clip_id}. Its ids look like {ids[0]}.")
