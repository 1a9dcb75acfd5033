"""A single-threaded worker per core, each taking the next few clients, longest first."""

import functools
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from fedaudio.data.examples import Examples
from fedaudio.engines.base import Engine, Trained
from fedaudio.engines.processes.shared import Message, Sender, SharedRows, Unpacker, dumps, kept, mapped_rows
from fedaudio.training.job import LocalJob
from fedaudio.training.local import LocalTrainer
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights
from fedaudio.workers import Workers

_STEP_COST_IN_FRAMES = 300  # What a step costs whatever its size.


class ProcessesEngine(Engine):
    name = "processes"

    def __init__(self, module: Classifier, workers: Workers) -> None:
        super().__init__(module, "cpu")
        self._workers, self._sender = workers, Sender(self.columns)
        self._module = self._sender.store(cloudpickle.dumps(module))
        self._deltas = SharedRows(self._sender.folder, self.columns)
        # So that the workers' start is no part of the first round's time.
        list(workers.map(_prepare, [self._module] * workers.count))

    def train(self, jobs: Sequence[LocalJob]) -> Trained:
        frames = [int(job.examples.lengths[job.ids].sum()) * job.settings.epochs for job in jobs]
        costs = [own + _STEP_COST_IN_FRAMES * job.steps for own, job in zip(frames, jobs, strict=True)]
        deltas = self._deltas.take(len(jobs))
        tasks = [{row: jobs[row] for row in rows} for rows in deal(costs, self._workers.count)]
        return Trained.of(deltas, self._map(functools.partial(_train, self._deltas.path), tasks))

    def _predict(self, examples: Examples, batches: list[np.ndarray], weights: Weights) -> Tensor:
        shares = deal([int(examples.lengths[ids].sum()) for ids in batches], self._workers.count)
        tasks = [(examples, weights, {row: batches[row] for row in rows}) for rows in shares]
        return torch.cat(self._map(_predict, tasks))

    def _map(self, work: Callable[..., bytes], tasks: list[Any]) -> list[Any]:
        """Each task's results are a dict by row. Gives all of them, in the order of the rows."""
        results: dict[int, Any] = {}
        prepared = functools.partial(work, self._module, self.columns)
        for reply in list(self._workers.map(prepared, self._sender.pack(tasks))):
            results |= pickle.loads(reply)
        return [results[row] for row in sorted(results)]

    def close(self) -> None:
        self._sender.close()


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


def _trainer(module: Path) -> LocalTrainer:
    return kept(module, lambda path: LocalTrainer(cloudpickle.loads(path.read_bytes())))


def _prepare(module: Path) -> None:
    _trainer(module)


def _train(deltas: Path, module: Path, columns: int, message: Message) -> bytes:
    jobs, rows = Unpacker(message, columns).load(), torch.from_numpy(mapped_rows(deltas, columns))
    return dumps({row: _trainer(module).train(job, rows[row]) for row, job in jobs.items()})


def _predict(module: Path, columns: int, message: Message) -> bytes:
    examples, weights, batches = Unpacker(message, columns).load()
    logits = _trainer(module).predict(examples, list(batches.values()), weights)
    return dumps(dict(zip(batches, logits.split([len(ids) for ids in batches.values()]), strict=True)))
