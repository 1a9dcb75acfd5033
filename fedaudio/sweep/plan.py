"""Finds what each cell needs and checks its runs, before any work. One cell's problem stops no other."""

import gc
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fedaudio import limits
from fedaudio.components.corpus import Corpus
from fedaudio.components.dataset import Dataset
from fedaudio.components.files import Download, NeedsFiles, data_folder
from fedaudio.data.split import Split
from fedaudio.errors import Unavailable, UserError
from fedaudio.experiment.table import Cell, Table
from fedaudio.progress import say
from fedaudio.sweep.fetching import absent


@dataclass
class PlannedCell:
    cell: Cell
    root: Path | None = None
    corpus: Corpus | None = None
    weights: Sequence[Path] = ()
    noise_files: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    splits: list[Split] = field(default_factory=list)
    problems: list[UserError] = field(default_factory=list)


class Fetchable(Unavailable):
    """Something missing that can be downloaded."""

    downloads: Sequence[Download] = ()


def plan(table: Table, data: Path) -> list[PlannedCell]:
    for cell in table.cells:
        if cell.baseline and cell.experiment == cell.baseline.experiment:
            say(
                f"{cell.corpus}: {cell.label} has the same settings as its baseline. "
                "--set changes baselines too.",
                "yellow",
            )
    planned = find(table, data)
    for group in grouped([each for each in planned if each.root], "dataset"):
        assert group[0].root
        try:
            corpus = load_corpus(group[0].cell.experiment.dataset, group[0].root)
        except UserError as problem:
            report(group, problem)
            continue
        for each in group:
            each.corpus = corpus
    found = [(each, each.cell.experiment.general, each.corpus) for each in planned if each.corpus]
    runs = sum(len(general.seeds) * len(general.folds or corpus.folds) for _, general, corpus in found)
    limits.RUNS.check(runs, f"{table.name}, with {runs:,} runs,", "Take a part with --only or --where.")
    for each, _, _ in found:
        split_up(each)
    return planned


def find(table: Table, data: Path) -> list[PlannedCell]:
    """The first step of a plan: where each cell's corpus and other files are. Nothing is fetched."""
    planned = [PlannedCell(cell) for cell in table.cells]
    for group in grouped(planned, "dataset"):
        _find_corpus(group, data)
    for each in planned:
        _find_files(each, data)
    return planned


def wanted(planned: list[PlannedCell]) -> list[Download]:
    """The downloads that would let more cells run. Nothing is fetched for a cell that could not anyway."""
    downloads: dict[str, Download] = {}
    for each in planned:
        fetchable = [problem for problem in each.problems if isinstance(problem, Fetchable)]
        if len(fetchable) == len(each.problems):
            downloads |= {
                download.folder: download for problem in fetchable for download in problem.downloads
            }
    return list(downloads.values())


def split_up(planned: PlannedCell) -> None:
    """Give the cell a checked split for each of its runs, or else a problem."""
    assert planned.corpus
    experiment, corpus = planned.cell.experiment, planned.corpus
    folds, seeds = experiment.general.folds or corpus.folds, experiment.general.seeds
    try:
        splits = [
            Split(experiment, corpus, fold, seed, planned.noise_files) for seed in seeds for fold in folds
        ]
        for split in splits:
            split.check()
        planned.splits = splits
    except UserError as problem:
        report([planned], problem)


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


def load_corpus(dataset: Dataset, root: Path) -> Corpus:
    collecting = gc.isenabled()
    gc.disable()  # It would search all of torch for garbage again and again as the list of clips grows.
    try:
        return dataset.load(root)
    except OSError as error:
        raise UserError(f"Cannot read the corpus: {error}") from error
    finally:
        if collecting:
            gc.enable()


def _find_corpus(group: list[PlannedCell], data: Path) -> None:
    experiment = group[0].cell.experiment
    try:
        root = experiment.dataset.find(data)
    except OSError as error:
        report(group, UserError(f"Cannot read the corpus: {error}"))
    except UserError as problem:
        report(group, _with_remedy(problem, experiment.dataset, experiment.names["dataset"], data))
    else:
        for each in group:
            each.root = root


def _find_files(planned: PlannedCell, data: Path) -> None:
    def files(plugin: NeedsFiles, name: str | None = None) -> Sequence[Path]:
        try:
            return plugin.files(data)
        except UserError as problem:
            report([planned], _with_remedy(problem, plugin, name, data))
            return ()

    experiment = planned.cell.experiment
    # With no options set, the features' name is enough to fetch their weights by.
    name = None if experiment.features.model_fields_set else experiment.names["features"]
    planned.weights = files(experiment.features, name)
    planned.noise_files = {name: found for name, model in experiment.noise.items() if (found := files(model))}


def _with_remedy(problem: UserError, plugin: Dataset | NeedsFiles, name: str | None, data: Path) -> UserError:
    if not (isinstance(problem, Unavailable) and (downloads := absent(plugin.downloads(), data))):
        return problem
    elsewhere = "" if data == data_folder() else f" --data {shlex.quote(str(data))}"
    command = f"`fedaudio data download {name or 'EXPERIMENT'}{elsewhere}`"
    proviso = "" if name else ", with the same --set,"
    fetchable = Fetchable(f"{problem} {command}{proviso} fetches {' and '.join(map(str, downloads))}.")
    fetchable.downloads = downloads
    return fetchable
