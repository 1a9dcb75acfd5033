"""Runs a plan's steps, in as many parts as the device's memory needs."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedaudio.data.examples import Batch, Examples
from fedaudio.devices import upload
from fedaudio.engines.base import Engine, Trained
from fedaudio.engines.cohort.clients import Clients
from fedaudio.engines.cohort.features import DeviceFeatures, free_memory
from fedaudio.engines.cohort.graphs import Graphs
from fedaudio.engines.cohort.plan import Padding, Shape, bucket, plan
from fedaudio.engines.cohort.step import BatchedStep, Inputs
from fedaudio.engines.cohort.twins import batchable
from fedaudio.errors import UserError
from fedaudio.training.job import LocalJob
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights

_BYTES_A_FRAME = 1 << 16  # Several times what the paper's network needs, which leaves room for the features.
_FRAMES_ON_A_CPU = 1 << 16
_TOO_FEW_FRAMES_TO_KEEP_FEATURES, _FEWEST_FRAMES = 1 << 14, 1 << 8


@dataclass(frozen=True)
class Abilities:
    """What the start-up check has found safe for this model on this device."""

    padding: Padding
    large_predictions: bool = False
    kernels: bool = False
    graphs: bool = False
    tf32: bool = False


class CohortEngine(Engine):
    name = "cohort"

    def __init__(self, module: Classifier, device: str, abilities: Abilities) -> None:
        super().__init__(batchable(module, abilities.kernels).to(device), device)
        self.abilities, self._step = abilities, BatchedStep(self.module)
        self.room = int(free_memory(device) // _BYTES_A_FRAME) if device == "cuda" else _FRAMES_ON_A_CPU
        """The most frames in one step. It halves whenever memory runs out."""
        self._features = DeviceFeatures(device, resident=abilities.kernels)
        self.close()

    def close(self) -> None:
        self._clients: Clients | None = None
        self._graphs: Graphs | None = None
        self._inputs: dict[tuple[Shape, int], Inputs] = {}
        self._frames = torch.empty(0)

    def train(self, jobs: Sequence[LocalJob]) -> Trained:
        self.module.train()
        return self._within_memory(lambda: self._train_in_parts(jobs))

    def predict(self, examples: Examples, ids: np.ndarray, weights: Weights) -> Tensor:
        return self._within_memory(functools.partial(super().predict, examples, ids, weights))

    def _train_in_parts(self, jobs: Sequence[LocalJob]) -> Trained:
        longest = max(int(examples.lengths.max()) for examples in {job.examples for job in jobs})
        frames = longest * max(min(job.settings.batch_size, len(job.ids)) for job in jobs)
        count = -(-len(jobs) // max(self.room // frames, 1))
        if count == 1:
            return self._train(jobs)
        # Long clients share a part, so that the other parts end early.
        parts = np.array_split(np.argsort([-job.steps for job in jobs], kind="stable"), count)
        deltas = torch.empty(len(jobs), self.columns, device=self.device)
        rest: dict[int, Any] = {}
        for part in map(np.sort, parts):
            own, *outcomes = self._train([jobs[row] for row in part])
            deltas[upload(part, self.device)] = own
            rest |= dict(zip(part, zip(*outcomes, strict=True), strict=True))
        return Trained.of(deltas, (rest[row] for row in range(len(jobs))))

    def _train(self, jobs: Sequence[LocalJob]) -> Trained:
        if self._clients is None or self._clients.capacity < len(jobs):
            self.close()
            self._clients = Clients(self.module, int(bucket(len(jobs))), self.device)
            self._graphs = Graphs() if self.abilities.graphs else None
        clients, steps = self._clients, plan(jobs, self.abilities.padding)
        gather = self._features.gatherer(steps.sets, steps.set_of_cell, steps.cells[:, 2])
        lines, cells, weights = (
            upload(each, self.device) for each in (steps.lines, steps.cells, steps.weights)
        )
        terms, line, cell = clients.begin(jobs), 0, 0
        for shape in steps.shapes:
            inputs = self._inputs_for(shape, steps.sets[0].width)
            span = slice(cell, cell + shape.clients * shape.rows)
            inputs.lines.copy_(lines[line : line + shape.clients])
            inputs.cells.flatten(0, 1).copy_(cells[span])
            inputs.weights.flatten().copy_(weights[span])
            gather(span, inputs.features.flatten(0, 1))
            line, cell = line + shape.clients, span.stop
            step = functools.partial(self._step, clients, inputs, terms)
            self._graphs.run((shape, steps.sets[0].width, terms), step) if self._graphs else step()
        return clients.end(jobs)

    def _inputs_for(self, shape: Shape, width: int) -> Inputs:
        """A shape always gets the same tensors, for its graph. All shapes' features share their memory."""
        if (shape, width) not in self._inputs:
            size = shape.clients * shape.rows * shape.frames * width
            if len(self._frames) < size:
                self._frames = torch.empty(max(size, 3 * len(self._frames) // 2), device=self.device)
            self._inputs[shape, width] = Inputs(
                torch.empty(shape.clients, 4, dtype=torch.int64, device=self.device),
                torch.empty(shape.clients, shape.rows, 3, dtype=torch.int64, device=self.device),
                torch.empty(shape.clients, shape.rows, device=self.device),
                self._frames[:size].view(*shape, width),
            )
        return self._inputs[shape, width]

    @property
    def _frames_a_prediction(self) -> int:
        return self.room if self.abilities.large_predictions else super()._frames_a_prediction

    @torch.no_grad()
    def _predict(self, examples: Examples, batches: list[np.ndarray], weights: Weights) -> Tensor:
        weights.load_into(self.module.eval())
        ids = np.concatenate(batches)
        gather = self._features.gatherer([examples], np.zeros(len(ids), np.int64), ids)
        cells = upload(np.stack([examples.lengths[ids], np.full(len(ids), -1), ids]), self.device)
        logits, span = [], slice(0, 0)
        for number, own in enumerate(batches):
            span = slice(span.stop, span.stop + len(own))
            features = torch.empty(len(own), examples.lengths[own].max(), examples.width, device=self.device)
            gather(span, features)
            lengths, labels, own_ids = cells[:, span]
            batch = Batch(features, lengths, labels, own_ids, features.new_full([len(own)], 1 / len(own)))
            logits.append(self.module.predict_step(batch, number))
        return torch.cat(logits)

    def _within_memory[Result](self, work: Callable[[], Result]) -> Result:
        """Work changes nothing outside the engine, so it can simply be done again in smaller parts."""
        room = self.room
        while self.room >= _FEWEST_FRAMES:
            try:
                with _precision(self.abilities.tf32):
                    return work()
            except torch.OutOfMemoryError:
                self.room //= 2
            self.close()
            if self.room < _TOO_FEW_FRAMES_TO_KEEP_FEATURES:
                self._features.release()
            torch.cuda.empty_cache()
        self.room = room
        raise UserError(
            "The device's memory cannot hold one batch beside the cohort's updates. "
            "Lower client.batch_size or federation.clients_per_round, or use --device cpu."
        )


@contextmanager
def _precision(tf32: bool) -> Iterator[None]:
    backends: Any = torch.backends.cuda.matmul, torch.backends.cudnn
    before = [backend.allow_tf32 for backend in backends]
    try:
        for backend in backends:
            backend.allow_tf32 = tf32
        yield
    finally:
        for backend, allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = allowed
