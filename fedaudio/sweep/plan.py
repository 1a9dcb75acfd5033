"""Finds what each cell needs and checks its runs, before any work. One cell's problem stops no other."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from fedaudio.components.corpus import Corpus
from fedaudio.components.dataset import Dataset
from fedaudio.data.split import Split
from fedaudio.errors import Unavailable, UserError
from fedaudio.experiment.draft import user_path
from fedaudio.experiment.table import Cell, Table


@dataclass
class PlannedCell:
    cell: Cell
    root: Path | None = None
    corpus: Corpus | None = None
    weights: list[Path] = field(default_factory=list)
    splits: list[Split] = field(default_factory=list)
    problems: list[UserError] = field(default_factory=list)
    unfetched: Unavailable | None = None
    """In a plan without downloads: the weights that a real run would try to fetch."""


def data_folder(given: str | Path | None) -> Path:
    chosen = given or os.environ.get("FEDAUDIO_DATA") or platformdirs.user_data_path("fedaudio")
    return user_path(chosen).absolute()


def plan(table: Table, data: Path, download: bool) -> list[PlannedCell]:
    planned = [PlannedCell(cell) for cell in table.cells]
    for group in grouped(planned, "dataset"):
        try:
            root, corpus = _load(group[0].cell.experiment.dataset, data)
            for each in group:
                each.root, each.corpus = root, corpus
        except UserError as problem:
            report(group, problem)
    # Nothing is fetched for a cell that cannot run anyway.
    for group in grouped([each for each in planned if each.corpus or not download], "features"):
        try:
            weights = list(group[0].cell.experiment.features.files(download))
            for each in group:
                each.weights = weights
        except UserError as problem:
            if download or not isinstance(problem, Unavailable):
                report(group, problem)
                continue
            for each in group:
                each.unfetched = problem
    for each in planned:
        try:
            each.splits = _splits(each)
        except UserError as problem:
            report([each], problem)
    return planned


def grouped(cells: list[PlannedCell], component: str) -> list[list[PlannedCell]]:
    """The cells that have the same plugin, with the same options, in this table of theirs."""
    groups: dict[tuple[type, str], list[PlannedCell]] = {}
    for each in cells:
        plugin = getattr(each.cell.experiment, component)
        groups.setdefault((type(plugin), plugin.model_dump_json()), []).append(each)
    return list(groups.values())


def report(cells: list[PlannedCell], problem: UserError) -> None:
    for each in cells:
        each.problems.append(problem)


def problem_lines(planned: list[PlannedCell]) -> list[str]:
    return list(
        dict.fromkeys(f"{each.cell.corpus}: {problem}" for each in planned for problem in each.problems)
    )


def _load(dataset: Dataset, data: Path) -> tuple[Path, Corpus]:
    try:
        root = dataset.find(data)
        return root, dataset.load(root)
    except OSError as error:
        raise UserError(f"Cannot read the corpus: {error}") from error


def _splits(planned: PlannedCell) -> list[Split]:
    if planned.corpus is None:
        return []
    experiment, corpus = planned.cell.experiment, planned.corpus
    folds, seeds = experiment.general.folds or corpus.folds, experiment.general.seeds
    splits = [Split(experiment, corpus, fold, seed) for seed in seeds for fold in folds]
    for split in splits:
        split.check()
    return splits
