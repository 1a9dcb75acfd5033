"""Whole experiments through `fedaudio.run`, on generated noise in the shapes of the real corpora."""

import time
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

import fedaudio

from .workloads import Shape

_SAMPLES_A_FRAME = 160


class Shaped(fedaudio.Dataset):
    """Random audio with random labels. Speaker 0 is tested on, unless the speakers are dealt into folds."""

    sizes: list[int]
    frames: list[int]
    classes: int
    folds: int

    synthetic: ClassVar[bool] = True

    def load(self, root: Path) -> fedaudio.Corpus:
        speakers = np.repeat(np.arange(len(self.sizes)), self.sizes)
        clips = [fedaudio.Clip(str(i), i % self.classes, speaker=str(s)) for i, s in enumerate(speakers)]
        folds = fedaudio.Fold.leave_one_out((speakers % self.folds + 1).tolist())
        if self.folds == 1:
            folds = {1: fedaudio.Fold(range(self.sizes[0], len(clips)), range(self.sizes[0]))}
        return fedaudio.Corpus(clips, list(map(str, range(self.classes))), folds)

    def read(self, clip: fedaudio.Clip) -> Tensor:
        samples = (self.frames[int(clip.id) % len(self.frames)] - 1) * _SAMPLES_A_FRAME
        return torch.from_numpy(np.random.default_rng(int(clip.id)).random(samples, np.float32) - 0.5)


@fedaudio.hookimpl
def fedaudio_datasets() -> dict[str, type[fedaudio.Dataset]]:
    return {"shaped": Shaped}


def dataset(shape: Shape, folds: int) -> dict[str, Any]:
    """With several folds, the test clips belong to further speakers like the clients."""
    own = shape.client_sizes
    sizes = [shape.test_clips, *own] if folds == 1 else [*own, *own[: len(own) // (folds - 1)]]
    frames = shape.draw_lengths(500).tolist()
    return {"name": "shaped", "sizes": sizes, "frames": frames, "classes": shape.classes, "folds": folds}


class Timed(NamedTuple):
    wall: float
    rounds: list[float]
    """When each round of the first run ended."""
    runs: int


def timed(experiment: str, settings: dict[str, Any], rounds: int, **options: Any) -> Timed:
    """W&B and the report are left out; the records and checkpoints are not."""
    settings = settings | {"federation.rounds": rounds, "features.name": "mel", "trackers.wandb": False}
    began = time.perf_counter()
    results = fedaudio.run(experiment, set=settings, report=False, **options)
    wall = time.perf_counter() - began
    if not results.ok:
        raise RuntimeError(f"Not every run finished:\n{results}")
    return Timed(wall, [line["seconds"] for line in results.records[0].rounds()], len(results.records))
