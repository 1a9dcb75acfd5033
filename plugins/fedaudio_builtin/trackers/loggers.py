"""Lightning's loggers as trackers."""

import inspect
import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import field_validator

import fedaudio
from fedaudio_builtin.trackers.wandb_sender import private

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger


class LightningLogger(fedaudio.Tracker):
    """Reports to one of Lightning's loggers, such as CSVLogger, MLFlowLogger or CometLogger."""

    logger: str
    """The name of its class in lightning.pytorch.loggers."""
    options: dict[str, Any] = {}  # noqa: RUF012
    """Its constructor's arguments."""

    @field_validator("logger")
    @classmethod
    def _known(cls, name: str) -> str:
        from lightning.pytorch import loggers

        if name not in (known := sorted(set(loggers.__all__) - {"Logger", "WandbLogger"})):
            raise ValueError(f"should be one of {', '.join(known)}; W&B has its own tracker")
        if fedaudio.is_offline() and name not in ("CSVLogger", "TensorBoardLogger"):
            raise ValueError("may use the network, which --offline forbids")
        return name

    def track(self, run: "fedaudio.RunRecord", rounds: Iterator[dict[str, float]]) -> None:
        _feed(_build(self.logger, self.options, run), run, rounds)


class TensorBoard(fedaudio.Tracker):
    """Writes each run's curves into its folder, for `tensorboard --logdir results`. Needs tensorboard."""

    def track(self, run: "fedaudio.RunRecord", rounds: Iterator[dict[str, float]]) -> None:
        _feed(_build("TensorBoardLogger", {}, run), run, rounds)


def _build(name: str, options: dict[str, Any], run: "fedaudio.RunRecord") -> "Logger":
    from lightning.pytorch import loggers

    cls, folder = getattr(loggers, name), run.folder / name.removesuffix("Logger").lower()
    # A resumed run is logged again from its first round.
    shutil.rmtree(folder, ignore_errors=True)
    accepted = inspect.signature(cls).parameters
    usual = {"save_dir": str(folder), "run_name": run.id, "name": run.id, "default_hp_metric": False}
    if {"save_dir", "version"} <= accepted.keys() and "save_dir" not in options:
        usual |= {"name": "", "version": ""}
    return cls(**{key: value for key, value in usual.items() if key in accepted} | options)


def _feed(logger: "Logger", run: "fedaudio.RunRecord", rounds: Iterator[dict[str, float]]) -> None:
    try:
        logger.log_hyperparams(private(run.config()))
        for line in rounds:
            logger.log_metrics(line, step=int(line["round"]))
    finally:
        logger.finalize("success" if run.facts()["status"] == "finished" else "failed")
