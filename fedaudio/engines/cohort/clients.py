"""The state of the clients in training, a row for each, and SGD on some of those rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedaudio.devices import upload
from fedaudio.engines.base import Trained
from fedaudio.training.job import LocalJob
from fedaudio.training.weights import split_like


class Terms(NamedTuple):
    """The parts of the update that any client needs. The others are not computed."""

    decay: bool
    constant: bool
    momentum: bool


class Clients:
    """The tensors stay where they are, as CUDA graphs need. The last row takes the filler's updates."""

    def __init__(self, module: nn.Module, capacity: int, device: str) -> None:
        self.capacity, self._device, self._shapes = capacity, device, list(module.parameters())
        self.columns = sum(parameter.numel() for parameter in self._shapes)
        # Tensor cores want every client's matrices aligned.
        self._aligned = self._rows(-(-self.columns // 32) * 32, torch.float32)
        self.parameters = self._aligned[:, : self.columns]
        self.buffers = self._rows(sum(buffer.numel() for buffer in module.buffers()), torch.float64)
        self.losses = self._rows(1, torch.float32)[:, 0]
        self._rates = self._rows(3, torch.float32)

    @cached_property
    def _constants(self) -> Tensor:
        return self._rows(self.columns, torch.float32)

    @cached_property
    def _velocities(self) -> Tensor:
        return self._rows(self.columns, torch.float32)

    def _rows(self, columns: int, dtype: torch.dtype) -> Tensor:
        return torch.zeros(self.capacity + 1, columns, dtype=dtype, device=self._device)

    def begin(self, jobs: Sequence[LocalJob]) -> Terms:
        count = len(jobs)
        rates = np.array(
            [(-job.settings.lr, job.settings.weight_decay + job.pull, job.settings.momentum) for job in jobs]
        )
        self._rates[:count] = upload(rates, self._device)
        self.losses.zero_()
        distinct = {id(job.turn.start): job.turn.start for job in jobs}
        numbers = {key: number for number, key in enumerate(distinct)}
        which = upload(np.array([numbers[id(job.turn.start)] for job in jobs]), self._device)
        self._starts = torch.stack([start.parameters for start in distinct.values()]).detach()[which]
        self.parameters[:count] = self._starts
        self.buffers[:count] = torch.stack([start.buffers for start in distinct.values()])[which]

        shifted = [row for row, job in enumerate(jobs) if job.shift is not None]
        pulls = np.array([job.pull for job in jobs], np.float32)
        terms = Terms(bool(rates[:, 1].any()), bool(shifted or pulls.any()), bool(rates[:, 2].any()))
        if terms.constant:
            torch.mul(self._starts, upload(-pulls, self._device)[:, None], out=self._constants[:count])
            if shifted:
                shifts = torch.stack([job.shift for job in jobs if job.shift is not None]).detach().float()
                self._constants.index_add_(0, upload(np.array(shifted), self._device), shifts)
        if terms.momentum:
            self._velocities.zero_()
            for row, job in enumerate(jobs):
                for number, state in (job.memory or {}).items():
                    split_like(self._velocities[row], self._shapes)[number].copy_(state["momentum_buffer"])
        return terms

    def take(self, rows: Tensor) -> Tensor:
        """A copy of these clients' parameters, aligned as the table is."""
        return self._aligned.index_select(0, rows)[:, : self.columns]

    def descend(
        self, rows: Tensor, parameters: Tensor, gradients: Tensor, terms: Terms, used: Tensor | None
    ) -> None:
        """torch.optim.SGD's step. `used` masks the columns that the loss depends on, if it is not all."""
        rate, decay, momentum = self._rates[rows].split(1, dim=1)
        if terms.decay:
            gradients.addcmul_(parameters, decay)
        if terms.constant:
            gradients += self._constants[rows]
        if used is not None:
            gradients *= used
        if terms.momentum:
            gradients.addcmul_(self._velocities[rows], momentum)
            self._velocities.index_copy_(0, rows, gradients)
        self.parameters.index_copy_(0, rows, parameters.addcmul_(gradients, rate))

    def end(self, jobs: Sequence[LocalJob]) -> Trained:
        count, seen = len(jobs), np.array([job.examples_seen for job in jobs], np.float32)
        deltas = torch.sub(self.parameters[:count], self._starts, out=self._starts)
        del self._starts
        losses = self.losses[:count] / upload(seen, self._device)
        return Trained(
            deltas, self.buffers[:count].clone(), losses, list(map(self._memory, range(count), jobs))
        )

    def _memory(self, row: int, job: LocalJob) -> dict[int, Any] | None:
        """In torch.optim.SGD's own form, so that a checkpoint continues on any engine."""
        if job.memory is None or not job.settings.momentum:
            return job.memory
        pieces = split_like(self._velocities[row], self._shapes)
        return {number: {"momentum_buffer": piece.clone()} for number, piece in enumerate(pieces)}
