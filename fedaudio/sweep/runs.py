"""Gives each run its identity, so that changed settings, code or data never reuse another run's folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedaudio.components.base import identity
from fedaudio.components.corpus import Corpus
from fedaudio.data.split import Split
from fedaudio.data.survey import fingerprint
from fedaudio.errors import UserError
from fedaudio.experiment.comparison import decisive
from fedaudio.experiment.table import Cell
from fedaudio.results.record import RunRecord
from fedaudio.storage import digest, file_digest
from fedaudio.sweep.plan import PlannedCell, grouped, report
from fedaudio.workers import Workers


@dataclass(frozen=True)
class Run:
    cell: Cell
    split: Split
    contents: str
    """A digest of the audio and of any weights that the features read."""
    config: dict[str, Any]
    record: RunRecord

    def __str__(self) -> str:
        name = self.split.experiment.names["dataset"]
        return f"{name}, {self.cell.label}, fold {self.split.fold}, seed {self.split.seed}"


def identify(planned: list[PlannedCell], out: Path, workers: Workers) -> list[Run]:
    """The runs of every cell that can run. A corpus with unreadable audio adds a problem to its cells."""
    runs = []
    for group in grouped([each for each in planned if not each.problems], "dataset"):
        dataset, corpus = group[0].cell.experiment.dataset, group[0].corpus
        assert corpus
        try:
            audio = fingerprint(dataset, corpus, workers)
        except UserError as problem:
            report(group, problem)
            continue
        annotations = _annotations(corpus)
        for each in group:
            contents = digest(audio, [file_digest(path) for path in each.weights])
            runs += [_run(each, split, contents, annotations, out) for split in each.splits]
    return runs


def _annotations(corpus: Corpus) -> str:
    clips = [(clip.label, clip.speaker, clip.source) for clip in corpus.clips]
    folds = [(n, list(map(int, fold.train)), list(map(int, fold.test))) for n, fold in corpus.folds.items()]
    return digest(clips, folds, list(corpus.classes), corpus.metric, corpus.segments)


def _run(planned: PlannedCell, split: Split, contents: str, annotations: str, out: Path) -> Run:
    experiment = split.experiment
    config: dict[str, Any] = experiment.settings() | {"folds": [split.fold], "seeds": [split.seed]}
    if experiment.dataset.landmarks:
        config["dataset"]["root"] = str(planned.root)
    code = [identity(component) for component in experiment.components()]
    unique = digest(sorted(decisive(config).items()), code, contents, annotations)[:10]
    noise = [f"{name}{next(iter(options.values()), '')}" for name, options in config["noise"].items()]
    words = "-".join([experiment.names["dataset"], experiment.names["algorithm"], *noise])
    readable = re.sub(r"[^\w.-]", "_", words)[:80].lstrip(".")
    folder = out / "runs" / f"{readable}-fold{split.fold}-seed{split.seed}-{unique}"
    return Run(planned.cell, split, contents, config, RunRecord(folder))
