"""One client's turn. Every engine runs this same loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from lightning import Fabric
from lightning.fabric.plugins.environments import LightningEnvironment
from torch import Tensor

from fedaudio.data.examples import Batch, Examples
from fedaudio.errors import UserError
from fedaudio.experiment.schema import ClientSettings
from fedaudio.training.module import Classifier
from fedaudio.training.weights import Weights


@dataclass(frozen=True)
class LocalJob:
    """What a client trains on in one round, and how."""

    ids: np.ndarray
    labels: np.ndarray
    settings: ClientSettings
    seed: int
    """Decides the order of the examples and every draw that the model makes."""

    @property
    def steps(self) -> int:
        return self.settings.epochs * -(-len(self.ids) // self.settings.batch_size)

    def batches(self, examples: Examples) -> Iterator[Batch]:
        """Shuffled anew for each epoch. Seeds torch's global generator, for the model's own draws."""
        torch.default_generator.manual_seed(self.seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(self.seed)
        rng, size = np.random.default_rng(self.seed), self.settings.batch_size
        for _ in range(self.settings.epochs):
            order = rng.permutation(len(self.ids))
            for start in range(0, len(order), size):
                rows = order[start : start + size]
                yield examples.batch(self.ids[rows], self.labels[rows])


class LocalTrainer:
    """Drives a module through its own Lightning methods, on Fabric. A Trainer per client is slower."""

    def __init__(self, module: Classifier, examples: dict[str, Examples], device: str = "cpu") -> None:
        # Naming the environment stops Lightning from taking a Slurm job for distributed training.
        self._fabric = fabric = Fabric(accelerator=device, devices=1, plugins=LightningEnvironment())
        self.module, self.examples, self.device = module.to(fabric.device), examples, fabric.device
        self.module.fabric = fabric  # For `self.log`. The module holds it only weakly.

    def train(self, job: LocalJob, start: Weights, delta: Tensor) -> tuple[Tensor, float]:
        """Writes the change in the parameters to `delta`. Returns the buffers, and the mean loss."""
        module = self.module.train()
        start.load_into(module)
        module.settings = job.settings
        optimizer = module.configure_optimizers()
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise UserError(f"{type(module).__name__}.configure_optimizers must return one optimizer.")
        total = torch.zeros((), device=self.device)
        for index, batch in enumerate(job.batches(self.examples["train"])):
            optimizer.zero_grad()
            loss = module.training_step(batch.to(self.device), index)
            loss.backward()
            optimizer.step()
            total.add_(loss.detach(), alpha=len(batch.labels))
        after = Weights.of(module)
        torch.sub(after.parameters, start.parameters, out=delta)
        return after.buffers, float(total) / (len(job.ids) * job.settings.epochs)

    @torch.no_grad()
    def predict(self, side: str, batches: Sequence[np.ndarray], weights: Weights) -> Tensor:
        """Logits for the examples of each batch, in order."""
        module = self.module.eval()
        weights.load_into(module)
        unlabelled = (self.examples[side].batch(ids, np.full(len(ids), -1)) for ids in batches)
        logits = [module.predict_step(batch.to(self.device), i) for i, batch in enumerate(unlabelled)]
        return torch.cat(logits).cpu()
