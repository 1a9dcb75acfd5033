"""Reads experiment files, following `extends` and expanding `cells`."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import Any

from fedaudio import limits
from fedaudio.components.base import Options
from fedaudio.errors import UserError, suggest
from fedaudio.experiment.draft import Draft, Origin, user_path
from fedaudio.experiment.validation import parse

BENCHMARKS = Path(str(resources.files("fedaudio_benchmarks")))
DEFAULTS = Origin("the defaults", BENCHMARKS)


class PaperFigures(Options):
    """Percentages and rounds, as the paper prints them."""

    best: str = ""
    drop: str = ""
    rounds: tuple[str, ...] = ()
    note: str = ""


class _Directions(Options):
    """The keys that shape a table, as against those that set up an experiment."""

    extends: str | None = None
    title: str | None = None
    label: str | None = None
    baseline: bool = False
    paper: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class DraftCell:
    draft: Draft
    title: str | None = None
    label: str | None = None
    position: tuple[int, ...] = ()
    """Its index in each `cells` list around it, from the outside in."""
    is_baseline: bool = False
    paper: tuple[PaperFigures, Draft] | None = None
    """The paper's figures, and the settings that they belong to."""


def locate(name: str | Path, folder: Path = Path()) -> Path:
    """A file, or else the shipped benchmark of that name."""
    path = folder / user_path(name)
    if path.is_file():
        return path
    if (stem := str(name).removesuffix(".toml")) in (names := shipped_names()):
        return BENCHMARKS / f"{stem}.toml"
    near = stem if stem.startswith("recipe") else path.stem
    raise UserError(f"{path} is neither a file nor a shipped benchmark. {suggest(near, names)}")


def shipped_names() -> set[str]:
    names = {
        f"{folder}{file.stem}" for folder in ("", "recipes/") for file in BENCHMARKS.glob(f"{folder}*.toml")
    }
    return names - {"defaults", "demo", "recipes/conditions"}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path}: not valid TOML: {error}.") from error


def defaults() -> dict[str, Any]:
    return read_toml(BENCHMARKS / "defaults.toml")


def read_cells(source: Path | Mapping[str, Any]) -> list[DraftCell]:
    start = [DraftCell(Draft().overlaid(defaults(), DEFAULTS))]
    if isinstance(source, Path):
        return _expand_file(source, start, ())
    return _expand(source, Origin("the experiment"), start, ())


def _expand_file(path: Path, inherited: list[DraftCell], chain: tuple[Path, ...]) -> list[DraftCell]:
    if path.resolve() in chain:
        circle = " -> ".join(file.name for file in (*chain, path))
        raise UserError(f"{path}: extends goes round in a circle: {circle}.")
    limits.EXTENDS.check(len(chain) + 1, path)
    origin = Origin(str(path), path.parent.absolute())
    return _expand(read_toml(path), origin, inherited, (*chain, path.resolve()))


def _expand(
    table: Mapping[str, Any], origin: Origin, inherited: list[DraftCell], chain: tuple[Path, ...]
) -> list[DraftCell]:
    """Each inherited cell, under the file that `table` extends, its own keys, and each of its `cells`."""
    directions = {name: value for name, value in table.items() if name in _Directions.model_fields}
    written = Draft().overlaid(directions, origin)
    own = parse(_Directions, directions, (), written)
    figures = parse(PaperFigures, own.paper, ("paper",), written) if own.paper else None
    settings = {name: value for name, value in table.items() if name not in (*directions, "cells")}
    if "cells" in table and (own.baseline or own.paper):
        key = "baseline" if own.baseline else "paper"
        raise UserError(f"{origin.name}: {key}: belongs to a single cell, not to one that has cells.")
    if own.extends:
        try:
            parent = locate(own.extends, origin.folder)
        except UserError as error:
            raise UserError(f"{origin.name}: extends: {error}") from None
        inherited = _expand_file(parent, inherited, chain)

    cells = []
    for cell in inherited:
        draft = cell.draft.overlaid(settings, origin)
        paper = (figures, draft) if figures else cell.paper
        label, is_baseline = own.label or cell.label, own.baseline or cell.is_baseline
        cells.append(replace(cell, draft=draft, label=label, is_baseline=is_baseline, paper=paper))
    if "cells" in table:
        cells = _expand_children(table["cells"], origin, cells, chain)
    return [replace(cell, title=own.title or cell.title) for cell in cells]


def _expand_children(
    children: Any, origin: Origin, parents: list[DraftCell], chain: tuple[Path, ...]
) -> list[DraftCell]:
    if not (isinstance(children, list) and children and all(isinstance(c, Mapping) for c in children)):
        raise UserError(f"{origin.name}: cells: should be a list of tables, each under [[cells]].")
    cells = []
    for parent in parents:
        for index, child in enumerate(children):
            # The paper's figures, and being a baseline, belong to one setting and are not handed down.
            start = replace(parent, position=(*parent.position, index), is_baseline=False, paper=None)
            cells += _expand(child, origin, [start], chain)
            limits.CELLS.check(len(cells), origin.name, "Split it into several.")
    return cells
