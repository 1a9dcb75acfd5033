"""One side of a split as engines read it: spans of cached frames, normalised as they are batched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numba
import numpy as np
import torch
from torch import Tensor

from fedaudio.components.corpus import Segments
from fedaudio.data.cache import Chunk, FeatureSet
from fedaudio.experiment.schema import Normalise

SMALLEST_DEVIATION = 1e-5


class Batch(NamedTuple):
    features: Tensor
    """[batch, time, width], zero past each row's length."""
    lengths: Tensor
    labels: Tensor
    """As the client has them, errors included. -1 when predicting."""
    ids: Tensor
    """Each example's number, the same throughout a run."""
    weights: Tensor
    """Each row's factor in the loss: as a rule 1 / batch, and 0 for the cohort engine's filler rows."""

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device) for tensor in self))


@dataclass(frozen=True, eq=False)
class Examples:
    features: FeatureSet
    starts: np.ndarray
    lengths: np.ndarray
    clips: np.ndarray
    """The position of each example's clip on this side of the split."""
    groups: np.ndarray
    """The row of the statistics that each example is normalised by."""
    pooled: tuple[np.ndarray, np.ndarray] | None
    """Means and variances, unless they are the feature set's own, which are per clip."""

    @classmethod
    def cut(
        cls,
        features: FeatureSet | Chunk,
        rows: np.ndarray,
        speakers: Sequence[str | None],
        normalise: Normalise,
        window: tuple[int, int] | None = None,
    ) -> "Examples":
        """The examples of the clips at `rows`. `window` is a segment's length and step, in frames."""
        lengths = features.lengths[rows]
        starts = (np.cumsum(features.lengths) - features.lengths)[rows]
        size, step = window or (int(lengths.max()), 1)
        counts = np.maximum(lengths - size, 0) // step + 1
        clips = np.repeat(np.arange(len(rows)), counts)
        within = np.arange(len(clips)) - (np.cumsum(counts) - counts)[clips]

        groups, pooled = rows, None
        if normalise == "speaker":
            groups = np.unique(np.array(speakers), return_inverse=True)[1]
            pooled = _pool(lengths, features.means[rows], features.variances[rows], groups)
        elif normalise == "none":
            shape = (1, features.frames.shape[1])
            groups, pooled = np.zeros_like(rows), (np.zeros(shape, np.float32), np.ones(shape, np.float32))
        return cls(
            cast(FeatureSet, features),  # A chunk lacks only the folder, which engines alone read.
            starts[clips] + within * step,
            lengths[clips].clip(max=size),
            clips,
            groups[clips],
            pooled,
        )

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def width(self) -> int:
        return self.features.frames.shape[1]

    @property
    def statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances that `groups` points into."""
        return self.pooled or (self.features.means, self.features.variances)

    def batch(self, ids: np.ndarray, labels: np.ndarray, importance: np.ndarray | None = None) -> Batch:
        lengths = self.lengths[ids]
        features = torch.empty(len(ids), int(lengths.max()), self.width, dtype=torch.float32)
        self.gather(ids, features.numpy())
        weights = (np.ones(len(ids)) if importance is None else importance) / len(ids)
        return Batch(features, *map(torch.from_numpy, (lengths, labels, ids, weights.astype(np.float32))))

    def gather(self, ids: np.ndarray, out: np.ndarray) -> None:
        """Fills [examples, time, width] with normalised frames, then zeros."""
        _gather(
            self.features.frames, self.starts[ids], self.lengths[ids], self.groups[ids], *self.statistics, out
        )


def window(segments: Segments | None, frames_per_second: float, training: bool) -> tuple[int, int] | None:
    """A segment's length and step, in frames."""
    if not segments:
        return None
    step = segments.train_step if training else segments.test_step
    return max(round(segments.length * frames_per_second), 1), max(round(step * frames_per_second), 1)


def _pool(
    lengths: np.ndarray, means: np.ndarray, variances: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and variance over all of its frames, by the law of total variance."""
    shares = (lengths / np.bincount(groups, lengths)[groups])[:, None]
    mean, variance = np.zeros((2, groups.max() + 1, means.shape[1]))
    np.add.at(mean, groups, shares * means)
    np.add.at(variance, groups, shares * (variances + (means - mean[groups]) ** 2))
    return mean.astype(np.float32), variance.astype(np.float32)


@numba.njit(cache=True, error_model="numpy")
def _gather(
    frames: np.ndarray, starts: np.ndarray, lengths: np.ndarray, groups: np.ndarray, means: np.ndarray,
    variances: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    width = frames.shape[1]
    scale = np.empty(width, np.float32)
    for b in range(len(starts)):
        if b == 0 or groups[b] != groups[b - 1]:
            for j in range(width):
                scale[j] = 1 / max(np.sqrt(variances[groups[b], j]), SMALLEST_DEVIATION)
        for t in range(lengths[b]):
            source, target, mean = frames[starts[b] + t], out[b, t], means[groups[b]]
            for j in range(width):
                target[j] = (source[j] - mean[j]) * scale[j]
        for t in range(lengths[b], out.shape[1]):
            for j in range(width):
                out[b, t, j] = 0
