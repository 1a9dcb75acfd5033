"""What the data folder holds of what plugins need, for `fedaudio data`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from fedaudio import registry
from fedaudio.components.corpus import Corpus
from fedaudio.components.dataset import Dataset
from fedaudio.components.files import Download, NeedsFiles
from fedaudio.data.survey import survey
from fedaudio.errors import Unavailable, UserError, suggest
from fedaudio.experiment.files import locate
from fedaudio.experiment.table import Table, load_table
from fedaudio.progress import say
from fedaudio.sweep.fetching import absent, fetch_all
from fedaudio.sweep.plan import load_corpus
from fedaudio.workers import Workers

_NAMED_KINDS = ("dataset", "features")


class Finding(NamedTuple):
    text: str
    well: bool
    absent: bool = False
    corpus: Corpus | None = None


def inventory(data: Path) -> RenderableType:
    grid = Grid("Name", "Size", "Licence", "Here", box=None, pad_edge=False)
    for name, plugin in _offered():
        offers = [(each.shown_size, each.licence) for each in plugin.downloads()] or [("", "no download")]
        here = _look(plugin, data)
        for size, licence in offers:
            grid.add_row(*map(Text, (name, size, licence, "no" if here.absent else here.text)))
    return Group(Text(f"The data folder is {data}\n"), grid)


def table_named(name: str, overrides: Mapping[str, Any], only: Sequence[str]) -> Table:
    """An experiment that needs what the name stands for: a plugin, or else an experiment."""
    for kind in _NAMED_KINDS:
        if name in registry.available(kind):
            return load_table({kind: {"name": name}}, overrides)
    try:
        file = locate(name)
    except UserError as error:
        names = [known for known, _ in _offered()]
        raise UserError(f"{name} is no corpus or weights. {suggest(name, names)}\n{error}") from None
    return load_table(file, overrides, only)


def stock(table: Table, data: Path) -> bool:
    """Fetch what the table needs into the data folder. Whether all of it is there afterwards."""
    downloads: list[Download] = []
    all_well = True
    for name, plugin in _needy(table):
        finding = _look(plugin, data)
        if not finding.well and (missing := absent(plugin.downloads(), data)):
            downloads += missing
            continue
        say(f"{name}: {finding.text}", None if finding.well else "yellow")
        if not finding.well:
            all_well = False
            for place in (data / each.folder for each in plugin.downloads()):
                say(f"Nothing is overwritten. To fetch it again, move {place} out of the data folder.")
    return fetch_all(absent(downloads, data), data) and all_well


def findings(table: Table, data: Path, workers: Workers) -> Iterator[Finding]:
    for name, plugin in _needy(table):
        finding = _look(plugin, data)
        yield finding._replace(text=f"{name}: {finding.text}")
        if isinstance(plugin, Dataset) and finding.corpus:
            faults = survey(plugin, finding.corpus, workers, afresh=True).faults
            count = f"{len(faults):,} cannot be read:" if faults else "Every clip can be read."
            lines = [*finding.corpus.notes, count, *dict.fromkeys(faults.values())]
            yield Finding("\n".join(f"  {line}" for line in lines), not faults)


def _look(plugin: Dataset | NeedsFiles, data: Path) -> Finding:
    try:
        if isinstance(plugin, NeedsFiles):
            files = plugin.files(data)
            return Finding(f"in {os.path.commonpath(files)}" if files else "needs no files", True)
        corpus = load_corpus(plugin, root := plugin.find(data))
    except UserError as problem:
        return Finding(str(problem), False, absent=isinstance(problem, Unavailable))
    amount = f"only {corpus.partial}" if corpus.partial else f"{len(corpus.clips):,} clips"
    return Finding(f"{amount} in {root}", not corpus.partial, corpus=corpus)


def _offered() -> Iterator[tuple[str, Dataset | NeedsFiles]]:
    """The published corpora and the weights, each with its default options."""
    for kind in _NAMED_KINDS:
        for name, cls in registry.available(kind).items():
            try:
                plugin = cls()
            except ValidationError:  # It needs options, which only an experiment can give.
                continue
            if isinstance(plugin, Dataset | NeedsFiles) and (
                plugin.downloads() or getattr(cls, "landmarks", ())
            ):
                yield name, plugin


def _needy(table: Table) -> list[tuple[str, Dataset | NeedsFiles]]:
    """The table's plugins that read files, each once."""
    found: dict[object, tuple[str, Dataset | NeedsFiles]] = {}
    for cell in table.cells:
        experiment = cell.experiment
        chosen = [(name, getattr(experiment, kind)) for kind, name in experiment.names.items()]
        for name, plugin in [*chosen, *experiment.noise.items()]:
            if isinstance(plugin, Dataset) and not plugin.synthetic:
                found[name, plugin.model_dump_json()] = name, plugin
            elif isinstance(plugin, NeedsFiles) and type(plugin).files is not NeedsFiles.files:
                # Noise at five levels reads the same recordings.
                places = plugin.model_dump_json(include=plugin.incidental)
                found[name, places, *(each.folder for each in plugin.downloads())] = name, plugin
    if not found:
        say("No files are needed.")
    return list(found.values())
