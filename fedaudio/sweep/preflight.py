"""Tries each cell on a few clips, so that a wrong shape or too little memory or disk shows at once."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch
from rich.filesize import decimal

from fedaudio.components.base import identity
from fedaudio.components.loose import described
from fedaudio.data.cache import FeatureCache
from fedaudio.data.examples import Examples
from fedaudio.errors import UserError
from fedaudio.orchestrator import checked_module, isolated
from fedaudio.results.labelling import grouped
from fedaudio.storage import digest
from fedaudio.sweep.plan import PlannedCell, report
from fedaudio.sweep.runs import Run
from fedaudio.training.weights import Weights
from fedaudio.workers import Workers

_BYTES_A_LINE = 200


@dataclass(frozen=True)
class Sizes:
    """In bytes."""

    clip: float
    """The features of an average one."""
    model: int

    def cohort(self, run: Run) -> int:
        return self.model * run.split.experiment.federation.cohort_size(run.split.population)

    def record(self, run: Run) -> int:
        """The checkpoint, the model and the rounds. What an algorithm keeps is not known yet."""
        return 2 * self.model + _BYTES_A_LINE * run.split.experiment.federation.rounds


Sized = tuple[Run, Sizes]


class _Trial:
    """Cells that differ only in what cannot change a shape share one."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._known: dict[str, Sizes] = {}

    def sizes(self, run: Run) -> Sizes:
        """Raises UserError if the run's features or model do not work."""
        experiment = run.split.experiment
        parts = experiment.features, experiment.model, experiment.algorithm, experiment.loss
        key = digest(run.fingerprint, run.contents, experiment.client, *map(identity, parts))
        if key not in self._known:
            try:
                self._known[key] = _measure(run, run.split.sample(run.contents, self._workers))
            except (UserError, OSError):
                raise
            except Exception as error:
                raise UserError(f"A trial on a few clips failed ({described(error)}).") from error
        return self._known[key]


def vetted(planned: list[PlannedCell], runs: list[Run], workers: Workers, device: str | None) -> list[Sized]:
    """The runs of the cells that pass; any other gets a problem. No `device` means on other machines."""
    trial, by_cell, passed = _Trial(workers), {each.cell: each for each in planned}, []
    for own in grouped(runs, lambda run: run.cell):
        try:
            sizes = trial.sizes(own[0])
            if device:
                _check_memory(max(map(sizes.cohort, own)), device)
            passed += [(run, sizes) for run in own]
        except UserError as problem:
            report([by_cell[own[0].cell]], problem)
    order = {run.record: position for position, run in enumerate(runs)}
    return sorted(passed, key=lambda each: order[each[0].record])


def _measure(run: Run, sample: Examples) -> Sizes:
    with isolated():
        weights = Weights.of(checked_module(run.split.experiment, sample, len(run.split.corpus.classes)))
    clip = sample.features.frames.nbytes / len(sample.features.lengths)
    return Sizes(clip, weights.parameters.nbytes + weights.buffers.nbytes)


def _check_memory(needed: int, device: str) -> None:
    """Features need not fit, since they are mapped from disk."""
    total = psutil.virtual_memory().total
    if device == "cuda":
        total = torch.cuda.get_device_properties().total_memory
    if needed > total:
        raise UserError(
            f"A round's updates take {decimal(needed)}, and the {device} has {decimal(total)} of memory. "
            "Use a smaller model, or fewer federation.clients_per_round."
        )


def check_disks(runs: Sequence[Sized], out: Path, with_features: bool) -> None:
    """Two folders on one disk count together."""
    needs = {out: sum(sizes.record(run) for run, sizes in runs)}
    if with_features and runs:
        cache = FeatureCache()
        needs[cache.folder] = _cache_growth(runs, cache)
    by_disk = Counter[int]()
    for folder, needed in needs.items():
        by_disk[disk := folder.stat().st_dev] += needed
        if by_disk[disk] > (free := shutil.disk_usage(folder).free):
            raise UserError(
                f"This sweep needs about {decimal(by_disk[disk])} more on the disk of {folder}, which has "
                f"{decimal(free)} free. Make room (see `fedaudio cache`), name other folders with --out and "
                "FEDAUDIO_CACHE, or lower FEDAUDIO_CACHE_GB."
            )


def _cache_growth(runs: Sequence[Sized], cache: FeatureCache) -> int:
    """Up to the cap, or to one run's features if they are larger."""
    present, new, largest = {entry.key: entry.size for entry in cache.entries()}, dict[str, float](), 0.0
    for run, sizes in runs:
        own = {key: sizes.clip * len(clips) for key, clips in run.split.feature_sets(run.contents).values()}
        new |= {key: max(size - present.get(key, 0), 0) for key, size in own.items()}
        largest = max(largest, sum(own.values()))
    return int(np.clip(max(cache.cap, largest) - sum(present.values()), 0, sum(new.values())))
