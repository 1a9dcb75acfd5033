import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fedaudio

_FACTS = ("table", "setting", "metric", "synthetic", "partial", "clients")
# The command line, host name, repository, packages and console would give away local details.
_PRIVATE: dict[str, Any] = {
    "host": "fedaudio",
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}

# Set after one time-out, so that a node with no network does not wait again for every run.
_unreachable = threading.Event()


class WeightsAndBiases(fedaudio.Tracker):
    """Reports to Weights & Biases: online if you are logged in, otherwise offline in the run's folder."""

    project: str = "fedaudio"
    """The W&B project."""
    entity: str | None = None
    """The W&B team or user. By default, your own."""

    def track(self, run: "fedaudio.RunRecord", rounds: Iterator[dict[str, float]]) -> None:
        report = self._open(run)
        try:
            report.define_metric("round")
            report.define_metric("*", step_metric="round")
            first_unseen = report.step
            for line in rounds:
                if line["round"] >= first_unseen:
                    report.log(line, step=int(line["round"]), commit=True)
            report.summary.update(run.summary())
        finally:
            report.finish(exit_code=0 if run.facts()["status"] == "finished" else 1)

    def _open(self, run: "fedaudio.RunRecord") -> Any:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        settings = wandb.Settings(silent=True, **_PRIVATE)
        mode = wandb.setup(settings).settings.mode
        arguments: dict[str, Any] = self._arguments(run) | {"settings": settings}
        if mode == "online" and not _unreachable.is_set():
            try:
                if wandb.login(prompt=False, verify=True):
                    return wandb.init(**arguments, resume="allow")
            except wandb.errors.AuthenticationError as error:
                _unreachable.set()
                fedaudio.say(f"W&B cannot be used online, so runs are kept for `wandb sync`. {error}")
        # An offline run cannot be resumed, so it is written again from the record.
        shutil.rmtree(run.folder / "wandb", ignore_errors=True)
        return wandb.init(**arguments, mode="disabled" if mode == "disabled" else "offline")

    def _arguments(self, run: "fedaudio.RunRecord") -> dict[str, Any]:
        facts, config = run.facts(), _without_paths(run.config())
        (fold,), (seed,) = config.pop("folds"), config.pop("seeds")
        return {
            "project": self.project,
            "entity": self.entity,
            "id": facts["uuid"],
            "name": run.id,
            "group": f"{facts['table']}: {config['dataset']['name']}, {facts['setting']}"[:128],
            "job_type": facts["table"][:64],
            "config": config | {"fold": fold, "seed": seed} | {name: facts[name] for name in _FACTS},
            "dir": run.folder,
            "reinit": "create_new",
        }


def _without_paths(table: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_paths(value) if isinstance(value, dict) else value
        for name, value in table.items()
        if not (isinstance(value, str) and Path(value).is_absolute())
    }
