"""A file's cells as the command line asks for them: picked, overridden, validated and labelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedaudio.errors import UserError
from fedaudio.experiment.comparison import decisive, differences
from fedaudio.experiment.demo import miniature
from fedaudio.experiment.draft import Draft, Origin, nested
from fedaudio.experiment.files import DraftCell, PaperFigures, locate, read_cells
from fedaudio.experiment.labels import check_placeholders, label_rows
from fedaudio.experiment.picking import corpus_of, find_baselines, pick
from fedaudio.experiment.schema import Experiment, GeneralSettings
from fedaudio.experiment.validation import lacks_option, validate


@dataclass(frozen=True)
class Paper:
    figures: PaperFigures
    rounds_to: Mapping[float, str]
    differences: Sequence[str]
    """Where the cell departs from the one that the figures are for, seeds and folds aside."""
    general: GeneralSettings
    """That one's seeds and folds."""


@dataclass(frozen=True, eq=False)
class Cell:
    experiment: Experiment
    corpus: str
    """The dataset's name; in a demo, the one that generated audio stands in for."""
    label: str
    baseline: "Cell | None" = None
    paper: Paper | None = None
    position: int = 0
    """Among all of the file's cells, picked or not."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    cells: Sequence[Cell]


def load_table(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    only: str | Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    demo: bool = False,
) -> Table:
    located = source if isinstance(source, Mapping) else locate(source)
    stem, file = (
        (located.stem, str(located)) if isinstance(located, Path) else ("experiment", "the experiment")
    )
    name = f"{stem}-demo" if demo else stem
    written = read_cells(located)
    baselines = find_baselines(written, file)
    asked = pick(written, [only] if isinstance(only, str) else only, where or {})
    wanted = {*asked, *map(baselines.get, asked)}
    picked = [cell for cell in written if cell in wanted]

    drafts = [_demo(cell, written) if demo else cell.draft for cell in picked]
    experiments = dict(zip(picked, map(validate, _overridden(drafts, overrides or {})), strict=True))
    for experiment in experiments.values():
        _check(experiment, file)
    settings = {cell: decisive(experiment.settings()) for cell, experiment in experiments.items()}
    keys = set().union(*settings.values(), *(decisive(cell.draft.values) for cell in written))
    check_placeholders(picked, keys, file)
    corpora = {cell: corpus_of(cell) if demo else experiments[cell].names["dataset"] for cell in picked}
    labels: dict[DraftCell, str] = {}
    for corpus in set(corpora.values()):
        labels |= label_rows(
            {cell: settings[cell] for cell in picked if corpora[cell] == corpus}, where or ()
        )

    cells: dict[DraftCell, Cell] = {}
    for cell in sorted(picked, key=lambda cell: not cell.is_baseline):
        baseline = cells[baselines[cell]] if cell in baselines else None
        paper = _paper(cell, experiments[cell])
        cells[cell] = Cell(
            experiments[cell], corpora[cell], labels[cell], baseline, paper, written.index(cell)
        )
    title, *other_titles = {cell.title for cell in picked}
    return Table(name, title if title and not other_titles else name, [cells[cell] for cell in picked])


def _check(experiment: Experiment, file: str) -> None:
    """Only once `--where` and `--set` have applied, since either may be the user's way round a refusal."""
    try:
        for component in experiment.components():
            component.check(experiment)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error


def _demo(cell: DraftCell, written: Sequence[DraftCell]) -> Draft:
    first = next(other for other in written if corpus_of(other) == corpus_of(cell))
    return miniature(cell.draft, validate(cell.draft), validate(first.draft))


def _overridden(drafts: Sequence[Draft], overrides: Mapping[str, Any]) -> list[Draft]:
    """A plugin's option goes to the cells whose plugin has it. If none has, validation refuses it."""

    def overlaid(draft: Draft, skipped: set[str]) -> Draft:
        return draft.overlaid(
            nested(item for item in overrides.items() if item[0] not in skipped), Origin("--set")
        )

    lacking = [{key for key in overrides if lacks_option(overlaid(draft, set()), key)} for draft in drafts]
    unknown = set.intersection(*lacking)
    return [overlaid(draft, keys - unknown) for draft, keys in zip(drafts, lacking, strict=True)]


def _paper(cell: DraftCell, experiment: Experiment) -> Paper | None:
    if not cell.paper or experiment.dataset.synthetic:
        return None
    figures, published = cell.paper[0], validate(cell.paper[1])
    if published.names["dataset"] != experiment.names["dataset"]:
        return None
    repeats = {"seeds": None, "folds": None}
    return Paper(
        figures,
        dict(zip(published.general.targets, figures.rounds, strict=False)),
        differences(experiment.settings() | repeats, published.settings() | repeats),
        published.general,
    )
