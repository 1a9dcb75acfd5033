"""A single-threaded worker per core, each taking the next few clients, longest first."""

import functools
import shutil
from collections.abc import Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import numpy as np
import torch
from loky.backend import resource_tracker
from torch import Tensor

from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine, Trained
from fedaudio.engines.shared import MappedRows, SharedRows, scratch_folder
from fedaudio.training.local import LocalJob, LocalTrainer
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights
from fedaudio.workers import Workers

_STEP_COST_IN_FRAMES = 300  # What a step costs whatever its size.


class _Start(NamedTuple):
    """Weights on their way to a worker. Tensors would be sent through torch's own shared memory."""

    path: Path
    row: int
    buffers: np.ndarray


class ProcessesEngine(Engine):
    name = "processes"

    def __init__(self, module: Classifier, examples: dict[str, Examples], workers: Workers) -> None:
        super().__init__(module, examples, "cpu")
        run = cloudpickle.dumps((module, examples))
        self._workers = workers
        self._folder = scratch_folder()
        resource_tracker.register(str(self._folder), "folder")  # Removed even if this process is killed.
        (self._folder / "run").write_bytes(run)
        columns = len(Weights.of(module).parameters)
        self._starts, self._deltas = SharedRows(self._folder, columns), SharedRows(self._folder, columns)
        with workers.pool() as pool:  # So that their start is no part of the first round's time.
            wait([pool.submit(_prepare, self._folder) for _ in range(workers.count)])

    def train(self, jobs: Sequence[LocalJob], starts: Sequence[Weights]) -> Trained:
        lengths = self.examples["train"].lengths
        costs = [int(lengths[j.ids].sum()) * j.settings.epochs + _STEP_COST_IN_FRAMES * j.steps for j in jobs]
        shared, deltas = self._share(starts), self._deltas.take(len(jobs))
        tasks = [[(row, jobs[row], shared[row]) for row in rows] for rows in deal(costs, self._workers.count)]
        with self._workers.pool() as pool:
            done = pool.map(functools.partial(_train, self._folder, self._deltas.path), tasks)
            _, buffers, losses = zip(*sorted(result for results in done for result in results), strict=True)
        return Trained(torch.from_numpy(deltas), torch.from_numpy(np.stack(buffers)), list(losses))

    def _predict(self, side: str, batches: list[np.ndarray], weights: Weights) -> Tensor:
        lengths = self.examples[side].lengths
        shares = deal([int(lengths[ids].sum()) for ids in batches], self._workers.count)
        work = functools.partial(_predict, self._folder, side, self._share([weights])[0])
        with self._workers.pool() as pool:
            done = pool.map(work, [[(row, batches[row]) for row in rows] for rows in shares])
            _, logits = zip(*sorted(result for results in done for result in results), strict=True)
        return torch.from_numpy(np.concatenate(logits))

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        resource_tracker.unregister(str(self._folder), "folder")

    def _share(self, starts: Sequence[Weights]) -> list[_Start]:
        distinct = {id(weights): weights for weights in starts}
        rows, shared = self._starts.take(len(distinct)), {}
        for row, (key, weights) in enumerate(distinct.items()):
            rows[row] = weights.parameters.detach().numpy()
            shared[key] = _Start(self._starts.path, row, weights.buffers.numpy())
        return [shared[id(weights)] for weights in starts]


def deal(costs: Sequence[int], workers: int) -> list[list[int]]:
    """Positions in ever smaller tasks, costliest first: few messages, and the workers finish together."""
    tasks: list[list[int]] = []
    left, room = sum(costs), 0.0
    smallest = left / (16 * workers)
    for position in sorted(range(len(costs)), key=lambda position: -costs[position]):
        if costs[position] > room:
            tasks.append([])
            room = max(left / (1.5 * workers), smallest)
        tasks[-1].append(position)
        room -= costs[position]
        left -= costs[position]
    return tasks


class _Worker:
    """What a worker keeps for the length of a run."""

    def __init__(self, folder: Path) -> None:
        module, examples = cloudpickle.loads((folder / "run").read_bytes())
        self.trainer = LocalTrainer(module, examples)
        columns = len(Weights.of(module).parameters)
        self.starts, self.deltas = MappedRows(columns), MappedRows(columns)

    def weights(self, start: _Start) -> Weights:
        return Weights(
            torch.from_numpy(self.starts.open(start.path)[start.row]), torch.from_numpy(start.buffers)
        )


_worker = functools.lru_cache(maxsize=1)(_Worker)


def _prepare(folder: Path) -> None:
    _worker(folder)


def _train(
    folder: Path, deltas: Path, task: list[tuple[int, LocalJob, _Start]]
) -> list[tuple[int, np.ndarray, float]]:
    worker, results = _worker(folder), []
    for row, job, start in task:
        delta = torch.from_numpy(worker.deltas.open(deltas)[row])
        buffers, loss = worker.trainer.train(job, worker.weights(start), delta)
        results.append((row, buffers.numpy(), loss))
    return results


def _predict(
    folder: Path, side: str, start: _Start, task: list[tuple[int, np.ndarray]]
) -> list[tuple[int, np.ndarray]]:
    worker, (rows, batches) = _worker(folder), zip(*task, strict=True)
    logits = worker.trainer.predict(side, batches, worker.weights(start))
    return [
        (row, part.numpy())
        for row, part in zip(rows, logits.split([len(ids) for ids in batches]), strict=True)
    ]
