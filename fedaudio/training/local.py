"""One client's turn, a step at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Fabric
from lightning.fabric.plugins.environments import LightningEnvironment
from torch import Tensor

from fedaudio.data.examples import Examples
from fedaudio.errors import UserError
from fedaudio.randomness import seed_torch
from fedaudio.training.central import fit
from fedaudio.training.dropout import drawing
from fedaudio.training.job import LocalJob, step_key
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights, split_like


class Outcome(NamedTuple):
    buffers: Tensor
    loss: Tensor
    """The mean over the examples seen."""
    memory: dict[int, Any] | None


class LocalTrainer:
    """Drives a module through its own Lightning methods, on Fabric. A Trainer per client is slower."""

    def __init__(self, module: Classifier, device: str = "cpu") -> None:
        # Naming the environment stops Lightning from taking a Slurm job for distributed training.
        self._fabric = fabric = Fabric(accelerator=device, devices=1, plugins=LightningEnvironment())
        self.module, self.device = module.to(fabric.device), fabric.device
        self.module.fabric = fabric  # For `self.log`. The module holds it only weakly.

    def train(self, job: LocalJob, delta: Tensor) -> Outcome:
        """Writes the change in the parameters to `delta`."""
        module, memory = self.module.train(), None
        job.turn.start.load_into(module)
        module.settings, module.turn = job.settings, job.turn
        seed_torch(job.seed)
        try:
            if job.memory is None:
                total = self._steps(job)
            else:
                module, total, memory = fit(module, job, self.device)
        finally:
            del self.module.turn  # Or it would hold the client's state until the next turn.
        after = Weights.of(module).to(self.device)
        torch.sub(after.parameters, job.turn.start.parameters, out=delta)
        return Outcome(after.buffers, total / job.examples_seen, memory)

    def _steps(self, job: LocalJob) -> Tensor:
        optimizer = self.module.configure_optimizers()
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise UserError(f"{type(self.module).__name__}.configure_optimizers must return one optimizer.")
        term = (
            _GradientTerm(list(self.module.parameters()), job) if job.pull or job.shift is not None else None
        )
        total = torch.zeros((), device=self.device)
        for number, batch in enumerate(job.batches()):
            optimizer.zero_grad()
            with drawing(step_key(job.seed, number)):
                loss = self.module.training_step(batch.to(self.device), number)
            loss.backward()
            if term:
                term.add()
            optimizer.step()
            total.add_(loss.detach(), alpha=len(batch.labels))
        return total

    @torch.no_grad()
    def predict(self, examples: Examples, batches: Sequence[np.ndarray], weights: Weights) -> Tensor:
        """Logits for the examples of each batch, in order."""
        module = self.module.eval()
        weights.load_into(module)
        unlabelled = (examples.batch(ids, np.full(len(ids), -1)) for ids in batches)
        return torch.cat(
            [module.predict_step(batch.to(self.device), i) for i, batch in enumerate(unlabelled)]
        )


class _GradientTerm:
    def __init__(self, parameters: list[Any], job: LocalJob) -> None:
        constant = -job.pull * job.turn.start.parameters
        if job.shift is not None:
            constant += job.shift
        self._pull, self._pairs = (
            job.pull,
            list(zip(parameters, split_like(constant, parameters), strict=True)),
        )

    @torch.no_grad()
    def add(self) -> None:
        for parameter, constant in self._pairs:
            if parameter.grad is not None:
                parameter.grad.add_(constant)
                if self._pull:
                    parameter.grad.add_(parameter, alpha=self._pull)
