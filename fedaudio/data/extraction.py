"""Waveforms, through audio noise, to cached features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fedaudio.components.base import identity
from fedaudio.components.corpus import Clip
from fedaudio.components.dataset import Dataset
from fedaudio.components.features import Features
from fedaudio.components.noise import Noise
from fedaudio.data.cache import Chunk, FeatureCache, FeatureSet
from fedaudio.data.survey import map_chunks
from fedaudio.errors import UserError
from fedaudio.randomness import keyed_rng, keyed_seed
from fedaudio.storage import digest
from fedaudio.workers import Workers

_VERSION = 1  # Raise it when decoding, or the layout of a cache entry, changes.


@dataclass
class Extraction:
    """Everything that decides a clip's features. Its client and its fold are no part of that."""

    dataset: Dataset
    features: Features
    noise: Mapping[str, Noise]
    seed: int
    _plugins: str = field(init=False)

    def __post_init__(self) -> None:
        # Taken now: if a plugin's file is edited later in the sweep, the workers still run the old code.
        noise = [(name, identity(model), self.seed) for name, model in self.noise.items()]
        self._plugins = digest(identity(self.features), noise)

    def key(self, contents: str) -> str:
        """`contents` stands for the audio, the choice of clips, and any weights."""
        return digest(_VERSION, contents, self._plugins)

    def cached(self, key: str, clips: Sequence[Clip], workers: Workers, keep: set[str]) -> FeatureSet:
        def compute() -> Iterator[Chunk]:
            return map_chunks(self.chunk, clips, workers, "Noisy features" if self.noise else "Features")

        return FeatureCache().get(key, len(clips), compute, keep)

    @torch.no_grad()
    def chunk(self, clips: Sequence[Clip]) -> Chunk:
        extracted = self.features.extract([self._waveform(clip) for clip in clips])
        features = [
            _checked(frames, ("frames", "width"), self.features, clip).numpy()
            for clip, frames in zip(clips, extracted, strict=True)
        ]
        if len(widths := {frames.shape[1] for frames in features}) > 1:
            plugin = type(self.features).__name__
            raise UserError(
                f"{plugin} must give [frames, width] of one width, not {min(widths)} to {max(widths)}."
            )
        return Chunk(
            np.ascontiguousarray(np.concatenate(features)),
            np.array([len(frames) for frames in features]),
            # In float64, so that a constant band is exactly its mean and normalises to zero.
            np.array([frames.mean(axis=0, dtype=np.float64) for frames in features], np.float32),
            np.array([frames.var(axis=0, dtype=np.float64) for frames in features], np.float32),
        )

    def _waveform(self, clip: Clip) -> Tensor:
        waveform = _checked(self.dataset.read(clip), ("samples",), self.dataset, clip)
        for name, model in self.noise.items():
            key = self.seed, "audio noise", name, clip.id
            torch.default_generator.manual_seed(keyed_seed(*key))  # For plugins that draw with torch.
            waveform = _checked(model.corrupt_audio(waveform, keyed_rng(*key)), ("samples",), model, clip)
        return waveform


def _checked(value: object, axes: tuple[str, ...], plugin: object, clip: Clip) -> Tensor:
    """What a plugin gave, as float32."""
    if isinstance(value, Tensor | np.ndarray):
        tensor = torch.as_tensor(value, dtype=torch.float32)
        if tensor.ndim == len(axes) and tensor.numel() and np.isfinite(tensor.numpy()).all():
            return tensor
    raise UserError(
        f"{type(plugin).__name__} must give finite [{', '.join(axes)}], and did not for {clip.id}."
    )
