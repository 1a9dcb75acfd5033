"""Gives each run its identity, so that changed settings, code or data never reuse another run's folder."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedaudio.components.base import identity
from fedaudio.components.corpus import Corpus
from fedaudio.data.split import Split
from fedaudio.data.survey import fingerprint_files, readable
from fedaudio.errors import UserError
from fedaudio.experiment.comparison import decisive
from fedaudio.experiment.schema import Experiment
from fedaudio.experiment.table import Cell
from fedaudio.results.record import RunRecord
from fedaudio.storage import digest
from fedaudio.sweep.plan import PlannedCell, grouped, report, split_up
from fedaudio.workers import Workers


@dataclass(frozen=True)
class Run:
    cell: Cell
    split: Split
    contents: str
    """A digest of the audio and of the other files that plugins read."""
    config: dict[str, Any]
    record: RunRecord

    def __str__(self) -> str:
        name = self.split.experiment.names["dataset"]
        return f"{name}, {self.cell.label}, fold {self.split.fold}, seed {self.split.seed}"


def identify(planned: list[PlannedCell], out: Path, workers: Workers) -> list[Run]:
    """The runs of every cell that can run. A corpus with unreadable audio adds a problem to its cells."""
    runs = []
    for group in grouped([each for each in planned if not each.problems], "dataset"):
        dataset, listed = group[0].cell.experiment.dataset, group[0].corpus
        assert listed
        try:
            corpus, audio = readable(dataset, listed, workers)
        except UserError as problem:
            report(group, problem)
            continue
        annotations = _annotations(corpus)
        for each in group:
            if corpus is not listed:
                each.corpus, each.splits = corpus, []
                split_up(each)
            try:
                contents = digest(audio, fingerprint_files(each.files))
            except UserError as problem:
                report([each], problem)
                continue
            runs += [_run(each, split, contents, annotations, out) for split in each.splits]
    return runs


def _annotations(corpus: Corpus) -> str:
    facts = [[getattr(clip, name) for clip in corpus.clips] for name in ("speaker", "source")]
    columns = [dict(clip.columns) for clip in corpus.clips]
    sides = [side for fold in corpus.folds.values() for side in (fold.train, fold.test, fold.validation)]
    numbers = [[clip.label for clip in corpus.clips], () if corpus.groups is None else corpus.groups, *sides]
    packed = [hashlib.sha256(np.array(some, "<i8")).hexdigest() for some in numbers]
    return digest(
        facts, columns, packed, list(corpus.folds), list(corpus.classes), corpus.metric, corpus.segments
    )


def _run(planned: PlannedCell, split: Split, contents: str, annotations: str, out: Path) -> Run:
    experiment = split.experiment
    config: dict[str, Any] = experiment.settings() | {"folds": [split.fold], "seeds": [split.seed]}
    if experiment.dataset.landmarks:
        config["dataset"]["root"] = str(planned.root)
    code = [identity(component) for component in experiment.components()]
    incidental = _incidental(experiment)
    settings = sorted(item for item in decisive(config).items() if item[0] not in incidental)
    unique = digest(settings, code, contents, annotations)[:10]
    noise = [
        f"{name}{next((options[key] for key in options if key not in model.incidental), '')}"
        for (name, model), options in zip(experiment.noise.items(), config["noise"].values(), strict=True)
    ]
    words = "-".join([experiment.names["dataset"], experiment.names["algorithm"], *noise])
    readable_name = re.sub(r"[^\w.-]", "_", words)[:80].lstrip(".")
    folder = out / "runs" / f"{readable_name}-fold{split.fold}-seed{split.seed}-{unique}"
    return Run(planned.cell, split, contents, config, RunRecord(folder))


def _incidental(experiment: Experiment) -> set[str]:
    """The dotted keys that only say where files lie, so that a moved folder continues the same runs."""
    plugins = {table: getattr(experiment, table) for table in experiment.names}
    plugins |= {f"noise.{name}": model for name, model in experiment.noise.items()}
    return {f"{table}.{option}" for table, plugin in plugins.items() for option in plugin.incidental}
