"""Training in one place: `Trainer.fit` on the module that clients train."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from torch import Tensor

from fedaudio.training.dropout import Draws, drawing
from fedaudio.training.job import LocalJob, step_key
from fedaudio.training.module import Classifier


def fit(module: Classifier, job: LocalJob, device: torch.device) -> tuple[Classifier, Tensor, dict[int, Any]]:
    """A trained copy of the module, the loss summed over the examples, and the optimizer's state."""
    module = copy.deepcopy(module)
    module.fabric = None
    with _quiet_lightning(), drawing() as draws:
        keeper = _Keeper(job, draws, device)
        trainer = Trainer(
            accelerator=device.type,
            devices=1,
            max_epochs=1,
            barebones=True,
            callbacks=keeper,
            plugins=LightningEnvironment(),
        )
        try:
            trainer.fit(module, job.batches())
        except SystemExit:
            raise KeyboardInterrupt from None  # The Trainer turns an interruption into a plain exit.
    return module, keeper.loss_sum.float(), trainer.optimizers[0].state_dict()["state"]


class _Keeper(Callback):
    def __init__(self, job: LocalJob, draws: Draws, device: torch.device) -> None:
        self.job, self.draws = job, draws
        self.loss_sum = torch.zeros((), dtype=torch.float64, device=device)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        optimizer = trainer.optimizers[0]
        optimizer.load_state_dict(optimizer.state_dict() | {"state": copy.deepcopy(self.job.memory)})

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, number: int
    ) -> None:
        self.draws.key = step_key(self.job.seed, number)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, _: int
    ) -> None:
        self.loss_sum.add_(outputs["loss"].detach(), alpha=len(batch.labels))


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """A Trainer announces itself, which once a round is too often."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
