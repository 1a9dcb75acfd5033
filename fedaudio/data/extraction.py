"""Waveforms, through audio noise, to cached features."""

import copy
import math
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path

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
    """Everything that decides some clips' features. Their clients and their fold are no part of that."""

    dataset: Dataset
    features: Features
    noise: Mapping[str, Noise]
    seed: int
    levels: np.ndarray | None = None
    """[clips, noise models], NaN where a clip is spared. None if every model has one level for all."""
    files: Sequence[str] = ()
    """Digests of what the noise models read."""
    _plugins: str = field(init=False)

    def __post_init__(self) -> None:
        # Taken now: if a plugin's file is edited later in the sweep, the workers still run the old code.
        noise = [(name, identity(model.at(0)), self.seed) for name, model in self.noise.items()]
        levels = np.array(self._uniform if self.levels is None else self.levels, "<f8").tobytes()
        self._plugins = digest(identity(self.features), noise, sha256(levels).hexdigest(), self.files)

    def key(self, contents: str) -> str:
        """`contents` stands for the audio, the choice of clips, and any weights."""
        return digest(_VERSION, contents, self._plugins)

    def cached(self, key: str, clips: Sequence[Clip], workers: Workers, keep: set[str]) -> FeatureSet:
        cache = FeatureCache()

        def compute() -> Iterator[Chunk]:
            levels = [self._uniform] * len(clips) if self.levels is None else self.levels.tolist()
            light = copy.copy(self)  # It is sent with every chunk, so it leaves the other chunks' levels.
            light.levels = None
            work, items = partial(light._spool, cache.folder / key), list(zip(clips, levels, strict=True))
            for path, rest in map_chunks(
                work, items, workers, "Noisy features" if self.noise else "Features"
            ):
                frames = np.fromfile(path, np.float32).reshape(-1, rest.means.shape[1])
                path.unlink()
                yield rest._replace(frames=frames)

        return cache.get(key, len(clips), compute, keep)

    @torch.no_grad()
    def chunk(self, clips: Sequence[Clip], levels: Iterable[Sequence[float]] | None = None) -> Chunk:
        """`levels` has a row for each of these clips."""
        rows = [self._uniform] * len(clips) if levels is None else levels
        extracted = self.features.extract([self.waveform(*each) for each in zip(clips, rows, strict=True)])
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

    def waveform(self, clip: Clip, levels: Sequence[float]) -> Tensor:
        """The clip with each noise model's level of noise."""
        waveform = _checked(self.dataset.read(clip), ("samples",), self.dataset, clip)
        for (name, model), level in zip(self.noise.items(), levels, strict=True):
            if not math.isnan(level):
                key = self.seed, "audio noise", name, clip.id
                torch.default_generator.manual_seed(keyed_seed(*key))  # For plugins that draw with torch.
                noisy = model.at(level).corrupt_audio(waveform, keyed_rng(*key))
                waveform = _checked(noisy, ("samples",), model, clip)
        return waveform

    def _spool(self, folder: Path, items: Sequence[tuple[Clip, Sequence[float]]]) -> tuple[Path, Chunk]:
        """A chunk with its frames in a file, which costs the parent far less than a pipe does."""
        chunk, path = self.chunk(*zip(*items, strict=True)), folder / f"{uuid.uuid4().hex}.part"
        path.write_bytes(chunk.frames.data)
        return path, chunk._replace(frames=np.empty(0))

    @property
    def _uniform(self) -> list[float]:
        return [model.groups()[0].low for model in self.noise.values()]


def _checked(value: object, axes: tuple[str, ...], plugin: object, clip: Clip) -> Tensor:
    """What a plugin gave, as float32."""
    if isinstance(value, Tensor | np.ndarray):
        tensor = torch.as_tensor(value, dtype=torch.float32)
        if tensor.ndim == len(axes) and tensor.numel() and np.isfinite(tensor.numpy()).all():
            return tensor
    raise UserError(
        f"{type(plugin).__name__} must give finite [{', '.join(axes)}], and did not for {clip.id}."
    )
