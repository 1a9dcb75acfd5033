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
from fedaudio.experiment.files import defaults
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
    """A digest of the audio and of any weights that the features read."""
    config: dict[str, Any]
    record: RunRecord
    feature_weights: str
    """A digest of those weights alone."""
    fingerprint: str
    """A digest of the corpus: its audio, labels and folds."""
    setting: str
    """A digest of all that decides the run but its fold and seed."""

    def shorter(self) -> list[RunRecord]:
        """The runs in its folder that differ only in having fewer rounds, longest first."""
        before, _, after = self.record.id.rpartition("-rounds")
        rounds, _, unique = after.partition("-")
        found = self.record.folder.parent.glob(f"{before}-rounds*-{unique}")
        matches = (re.search(r"-rounds(\d+)-\w+$", folder.name) for folder in found)
        by_rounds = {int(match[1]): self.record.folder.with_name(match.string) for match in matches if match}
        return [RunRecord(by_rounds[own]) for own in sorted(by_rounds, reverse=True) if own < int(rounds)]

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
                runs += _runs(each, audio, annotations, out)
            except UserError as problem:
                report([each], problem)
    return runs


def _annotations(corpus: Corpus) -> str:
    facts = [[getattr(clip, name) for clip in corpus.clips] for name in ("speaker", "source")]
    names = sorted({name for clip in corpus.clips for name in clip.columns})
    columns = {name: [clip.columns.get(name) for clip in corpus.clips] for name in names}
    sides = [side for fold in corpus.folds.values() for side in (fold.train, fold.test, fold.validation)]
    numbers = [[clip.label for clip in corpus.clips], () if corpus.groups is None else corpus.groups, *sides]
    packed = [hashlib.sha256(np.array(some, "<i8").tobytes()).hexdigest() for some in numbers]
    return digest(
        facts, columns, packed, list(corpus.folds), list(corpus.classes), corpus.metric, corpus.segments
    )


def _runs(planned: PlannedCell, audio: str, annotations: str, out: Path) -> list[Run]:
    experiment = planned.cell.experiment
    settings = experiment.settings()
    settings["trackers"] = dict.fromkeys(defaults()["trackers"], False) | settings["trackers"]
    if experiment.dataset.landmarks:
        settings["dataset"]["root"] = str(planned.root)
    weights = fingerprint_files(planned.weights)
    noise = {name: fingerprint_files(files) for name, files in planned.noise_files.items()}
    contents, corpus = digest(audio, weights), digest(audio, annotations)
    lineage, rounds = digest(_choices(experiment), corpus, weights, noise), experiment.federation.rounds
    setting = digest(lineage, rounds)
    runs = []
    for split in planned.splits:
        config = settings | {"folds": [split.fold], "seeds": [split.seed]}
        repeat, unique = f"fold{split.fold}-seed{split.seed}", digest(lineage, split.fold, split.seed)[:10]
        folder = out / "runs" / f"{_readable_name(experiment)}-{repeat}-rounds{rounds}-{unique}"
        runs.append(Run(planned.cell, split, contents, config, RunRecord(folder), weights, corpus, setting))
    return runs


def _choices(experiment: Experiment) -> str:
    """A digest of its settings and its plugins' code, without folds, seeds, rounds or where files lie."""
    apart = (*experiment.names, "noise", "folds", "seeds")
    others = decisive({key: value for key, value in experiment.settings().items() if key not in apart})
    del others["federation.rounds"]
    plugins = [identity(component) for component in experiment.components()]
    return digest(sorted(others.items()), sorted(experiment.names.items()), list(experiment.noise), plugins)


def _readable_name(experiment: Experiment) -> str:
    words = [experiment.names["dataset"], experiment.names["algorithm"]]
    for name, model in experiment.noise.items():
        options = model.model_dump(mode="json", exclude=model.incidental, exclude_none=True)
        words.append(f"{name}{next(iter(options.values()), '')}")
    return re.sub(r"[^\w.-]", "_", "-".join(words))[:80].lstrip(".")
