"""Batches' features: gathered on the device where they fit there, and otherwise in host memory."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from fedaudio.data.examples import SMALLEST_DEVIATION, Examples
from fedaudio.devices import upload

_FRAMES_A_COPY = 1 << 16

Gather = Callable[[slice, Tensor], None]
"""Fills [examples, time, width] with these of the examples."""


class _Resident(NamedTuple):
    frames: Tensor
    statistics: Tensor
    """[examples, 2, width]: what to subtract, and then what to multiply by."""

    def addresses(self, examples: Examples, ids: np.ndarray) -> np.ndarray:
        frames = self.frames.data_ptr() + 4 * examples.width * examples.starts[ids]
        statistics = self.statistics.data_ptr() + 8 * examples.width * ids.astype(np.int64)
        return np.column_stack([frames, statistics, examples.lengths[ids]])


class DeviceFeatures:
    """Holds each set of examples for as long as a run does. Runs share the frames of one cache entry."""

    def __init__(self, device: str, resident: bool) -> None:
        self._device, self._may_reside = device, resident
        self._frames: WeakValueDictionary[Path, Tensor] = WeakValueDictionary()
        self._sets: WeakKeyDictionary[Examples, _Resident | None] = WeakKeyDictionary()

    def release(self) -> None:
        """From now on, everything stays in host memory."""
        self._may_reside = False
        self._sets.clear()

    def gatherer(self, sets: Sequence[Examples], which: np.ndarray, ids: np.ndarray) -> Gather:
        """For the examples `sets[which[i]]`, `ids[i]`."""
        residents = [resident for examples in sets if (resident := self._resident(examples))]
        if len(residents) < len(sets):
            return lambda span, out: _from_host(sets, which[span], ids[span], out)
        from fedaudio.engines.cohort.kernels.gather import gather

        addresses = np.empty((len(ids), 3), np.int64)
        for number, (examples, resident) in enumerate(zip(sets, residents, strict=True)):
            own = np.flatnonzero(which == number)
            addresses[own] = resident.addresses(examples, ids[own])
        uploaded = upload(addresses, self._device)
        return lambda span, out: gather(uploaded[span], out)

    def _resident(self, examples: Examples) -> _Resident | None:
        if self._may_reside and examples not in self._sets:
            self._sets[examples] = self._move(examples)
        return self._sets.get(examples)

    def _move(self, examples: Examples) -> _Resident | None:
        folder, source = examples.features.folder, examples.features.frames
        frames = self._frames.get(folder)
        needed = 8 * examples.width * len(examples) + (source.nbytes if frames is None else 0)
        if needed > free_memory(self._device) / 2:
            return None
        if frames is None:
            frames = torch.empty(source.shape, dtype=torch.float32, device=self._device)
            for start in range(0, len(source), _FRAMES_A_COPY):
                frames[start : start + _FRAMES_A_COPY] = torch.tensor(source[start : start + _FRAMES_A_COPY])
            self._frames[folder] = frames
        means, variances = (each[examples.groups] for each in examples.statistics)
        statistics = np.stack([means, 1 / np.maximum(np.sqrt(variances), SMALLEST_DEVIATION)], axis=1)
        return _Resident(frames, torch.from_numpy(statistics).to(self._device, torch.float32))


def free_memory(device: str) -> float:
    if device != "cuda":
        return float("inf")
    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()


def _from_host(sets: Sequence[Examples], which: np.ndarray, ids: np.ndarray, out: Tensor) -> None:
    staged = out if out.is_cpu else torch.empty(out.shape, dtype=out.dtype, pin_memory=out.is_cuda)
    for start, stop in itertools.pairwise([*np.flatnonzero(np.diff(which, prepend=-1)), len(ids)]):
        sets[which[start]].gather(ids[start:stop], staged[start:stop].numpy())
    out.copy_(staged, non_blocking=True)
