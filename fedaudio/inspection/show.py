"""Inspects each setting of a table that has data of its own."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import RenderableType
from rich.text import Text
from torch import Tensor

from fedaudio.components.features import Features
from fedaudio.data.split import Split
from fedaudio.experiment.table import Table
from fedaudio.inspection import pictures, summary
from fedaudio.inspection.findings import findings
from fedaudio.inspection.sample import Sample, sample
from fedaudio.results.listing import inert
from fedaudio.results.plots.matrices import client_classes
from fedaudio.results.plots.style import encode
from fedaudio.results.tables import table as laid_out
from fedaudio.sweep.plan import PlannedCell, plan
from fedaudio.sweep.runs import identify
from fedaudio.workers import Workers

_ABOUT_DATA = ("dataset", "partitioner", "noise", "validation", "normalise", "folds", "seeds")
_NOT_ALWAYS_WRITTEN = ("label_errors.png", "noisy.wav")
_MOST_CLIENTS_LISTED = 20


class _Samples(Features):
    """Stands in for an experiment's features, whose weights are not needed here."""

    def extract(self, waveforms: Sequence[Tensor]) -> Sequence[Tensor]:
        return [waveform[:, None] for waveform in waveforms]


def distinct_cells(table: Table, data: Path, out: Path) -> list[PlannedCell]:
    """The first of each set of cells that differ only in how they train."""
    bare = [replace(cell, experiment=replace(cell.experiment, features=_Samples())) for cell in table.cells]
    planned = plan(replace(table, cells=bare), data)
    # Skipping unreadable clips changes who holds what, and only then is all of the audio read.
    if skipping := [each for each in planned if each.cell.experiment.dataset.skip_unreadable]:
        identify(skipping, out, Workers())
    cells: dict[str, PlannedCell] = {}
    for each in planned:
        settings = each.cell.experiment.settings()
        key = [each.cell.corpus, [settings.get(name) for name in _ABOUT_DATA], list(map(str, each.problems))]
        cells.setdefault(json.dumps(key), each)
    return list(cells.values())


def show(cells: list[PlannedCell], out: Path, clip_id: str | None) -> Iterator[RenderableType]:
    """Writes each cell's files, and gives what to print. Nothing is said twice of one corpus."""
    said: set[tuple[str, str]] = set()
    for number, each in enumerate(cells, start=1):
        title = f"{each.cell.corpus}, {each.cell.label}"
        if each.problems:
            lines = [f"Not ready: {problem}" for problem in each.problems]
        else:
            name = re.sub(r"[^\w.]+", "-", title)[:80].strip("-.")
            yield from _setting(
                each.splits[0], title, out / f"{number}-{name}" if cells[1:] else out, clip_id
            )
            lines = [*each.splits[0].corpus.notes, *findings(each.splits)]
        if fresh := [line for line in lines if (each.cell.corpus, line) not in said]:
            if each.problems:
                yield Text(f"\n{title}", "bold cyan")
            yield from (Text(line, "yellow") for line in fresh)
            said |= {(each.cell.corpus, line) for line in fresh}


def _setting(split: Split, name: str, folder: Path, clip_id: str | None) -> Iterator[RenderableType]:
    remarks = ["SYNTHETIC audio"] * split.experiment.dataset.synthetic
    remarks += [f"partial: {split.corpus.partial}"] * bool(split.corpus.partial)
    title = "; ".join([f"{name}, fold {split.fold}, seed {split.seed}", *remarks])
    heard, clients = sample(split, clip_id), summary.client_rows(split)
    yield Text(f"\n{title}", "bold cyan")
    yield from map(Text, summary.sentences(split))
    yield from laid_out(summary.side_rows(split))
    if len(clients) <= _MOST_CLIENTS_LISTED:
        yield from laid_out(clients)
    written = _write(split, heard, title, folder)
    names = [inert(name) for name in split.clients.names]
    table = pd.DataFrame(clients).assign(Name=names)
    if "Wrong labels" in table:
        table["Wrong labels"] = split.facts()["label_error_rate_by_client"]
    table.to_csv(folder / "clients.csv", index=False)
    yield Text(f"\nIn {folder}: {', '.join(['clients.csv', *written])} (clip {heard.clip.id}).")


def _write(split: Split, heard: Sample, title: str, folder: Path) -> list[str]:
    classes = split.corpus.classes
    figures = {
        "sizes.png": pictures.client_sizes(np.bincount(split.owners), title),
        "classes.png": client_classes(split.class_counts(), classes, title),
        "spectrogram.png": pictures.spectrograms(
            heard, f"{title}: {heard.clip.id}, {classes[heard.clip.label]}"
        ),
    }
    if split.exposures["train"].having("corrupt_labels"):
        figures["label_errors.png"] = pictures.label_errors(split, title)
    folder.mkdir(parents=True, exist_ok=True)
    for name in _NOT_ALWAYS_WRITTEN:
        (folder / name).unlink(missing_ok=True)  # Left by other settings, it would mislead.
    for name, figure in figures.items():
        (folder / name).write_bytes(encode(figure, "png"))
    heard.write(folder)
    return [*figures, *(f"{name}.wav" for name in heard.waveforms)]
