"""`fedaudio dashboard`: a saved W&B workspace for a table's runs."""

from collections.abc import Sequence
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as views

from fedaudio.errors import UserError


def workspace(table: str, corpora: Sequence[str], entity: str, project: str) -> views.Workspace:
    """A W&B section cannot filter runs, so each corpus's runs log their scores under its own name too."""
    summary = views.Section(
        name="Table", panels=[panels.WeavePanelSummaryTable(table_name="table")], is_open=True
    )
    pictures = [panels.MediaBrowser(title=key, media_keys=[key]) for key in ("confusion", "clients")]
    return views.Workspace(
        entity=entity,
        project=project,
        name=f"FedAudio: {table}",
        sections=[*map(_section, corpora), summary, views.Section(name="Runs", panels=list(pictures))],
        settings=views.WorkspaceSettings(x_axis="round", max_runs=100),
        runset_settings=views.RunsetSettings(filters=f"Config('table') == {table!r}"),
    )


def publish(table: str, corpora: Sequence[str], entity: str | None, project: str) -> str:
    """Saves the workspace, and gives its address."""
    if wandb.setup(wandb.Settings(silent=True)).settings.mode in ("offline", "dryrun", "disabled"):
        raise UserError("A dashboard is saved on W&B's service, but W&B is set to be offline or disabled.")
    try:
        if not wandb.login(prompt=False, verify=True):
            raise UserError("A dashboard is saved on W&B's service. Run `wandb login` first.")
        if not (entity := entity or wandb.Api().settings["entity"] or wandb.Api().default_entity):
            raise UserError("Your W&B account has no default team. Name one with --entity.")
        return workspace(table, corpora, entity, project).save().url
    except UserError:
        raise
    except Exception as error:  # The two libraries' errors share no base class.
        raise UserError(
            f"W&B did not save the dashboard: {error}\nThe project {project} must exist: sync a run first."
        ) from error


def _section(corpus: str) -> views.Section:
    spread: dict[str, Any] = {"groupby": "Group", "groupby_aggfunc": "mean", "groupby_rangefunc": "stddev"}
    titles = {"score": "Test score", "train_loss": "Training loss", "test_loss": "Test loss"}
    curves = [
        panels.LinePlot(
            title=title, x="round", y=[f"{corpus}/{key}"], title_x="Round", title_y=title, **spread
        )
        for key, title in titles.items()
    ]
    return views.Section(name=corpus, panels=list(curves), is_open=True)
