"""Training in one place: `Trainer.fit` on the module that clients train."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment

from fedaudio.data.examples import Examples
from fedaudio.training.local import LocalJob
from fedaudio.training.module import Classifier


def fit(module: Classifier, job: LocalJob, examples: Examples, device: str, memory: dict[int, Any]) -> float:
    """Returns the mean loss. The optimizer starts from the state in `memory`, and leaves its own there."""
    module.settings, module.fabric = job.settings, None
    keeper = _Keeper(memory)
    with _quiet_lightning():
        trainer = Trainer(
            accelerator=device,
            devices=1,
            max_epochs=1,
            barebones=True,
            callbacks=keeper,
            plugins=LightningEnvironment(),
        )
        try:
            trainer.fit(module.train(), job.batches(examples))
        except SystemExit:
            raise KeyboardInterrupt from None  # The Trainer turns an interruption into a plain exit.
    return float(keeper.loss_sum) / (len(job.ids) * job.settings.epochs)


class _Keeper(Callback):
    def __init__(self, memory: dict[int, Any]) -> None:
        self.memory, self.loss_sum = memory, 0.0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        optimizer = trainer.optimizers[0]
        optimizer.load_state_dict(optimizer.state_dict() | {"state": self.memory})

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, _: int
    ) -> None:
        self.loss_sum += outputs["loss"].detach().double() * len(batch.labels)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.memory.update(trainer.optimizers[0].state_dict()["state"])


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
