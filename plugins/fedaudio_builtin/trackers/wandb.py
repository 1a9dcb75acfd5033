import os
import shutil
from collections.abc import Iterator
from typing import Any

import fedaudio

_FACTS = ("table", "setting", "metric", "synthetic", "partial", "clients")


class WeightsAndBiases(fedaudio.Tracker):
    """Reports to Weights & Biases: online if you are logged in, otherwise offline in the run's folder."""

    project: str = "fedaudio"
    """The W&B project."""
    entity: str | None = None
    """The W&B team or user. By default, your own."""

    def track(self, run: "fedaudio.RunRecord", rounds: Iterator[dict[str, float]]) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        settings = wandb.Settings(
            silent=True,
            console="off",
            # The command line, host name, repository and packages would give away local details.
            host="fedaudio",
            x_disable_meta=True,
            x_disable_machine_info=True,
            x_disable_stats=True,
            x_save_requirements=False,
            disable_git=True,
            save_code=False,
        )
        mode: Any = wandb.setup(settings).settings.mode
        if mode == "online" and not wandb.login(prompt=False, verify=False):
            mode = "offline"
        if mode != "online":
            # An offline run cannot be resumed, so it is written again from the record.
            shutil.rmtree(run.folder / "wandb", ignore_errors=True)
        facts, config = run.facts(), _without_paths(run.config())
        (fold,), (seed,) = config.pop("folds"), config.pop("seeds")
        with wandb.init(
            project=self.project,
            entity=self.entity,
            id=facts["uuid"],
            name=run.id,
            group=f"{facts['table']}: {config['dataset']['name']}, {facts['setting']}"[:128],
            job_type=facts["table"][:64],
            config=config | {"fold": fold, "seed": seed} | {name: facts[name] for name in _FACTS},
            dir=run.folder,
            mode=mode,
            resume="allow" if mode == "online" else None,
            reinit="create_new",
            settings=settings,
        ) as report:
            report.define_metric("round")
            report.define_metric("*", step_metric="round")
            first_unseen = report.step
            for line in rounds:
                if line["round"] >= first_unseen:
                    report.log(line, step=int(line["round"]), commit=True)
            report.summary.update(run.summary())


def _without_paths(table: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _without_paths(value) if isinstance(value, dict) else value
        for name, value in table.items()
        if not (isinstance(value, str) and os.path.isabs(value))  # noqa: PTH117
    }
