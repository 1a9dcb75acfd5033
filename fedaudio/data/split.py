"""Assembles one fold and seed of an experiment: features, examples, clients and labels."""

import functools
from dataclasses import dataclass

import numpy as np

from fedaudio.components.corpus import Corpus
from fedaudio.data.clients import assign_clients, corrupt_labels, members
from fedaudio.data.examples import Examples
from fedaudio.data.extraction import Extraction
from fedaudio.errors import UserError
from fedaudio.experiment.schema import Experiment
from fedaudio.storage import digest
from fedaudio.workers import Workers

SIDES = ("train", "test")


@dataclass(frozen=True)
class FederatedData:
    train: Examples
    test: Examples
    clients: list[np.ndarray]
    """The ids of each client's training examples."""
    labels: np.ndarray
    """Of each training example, errors included."""
    test_labels: np.ndarray
    """Of each test clip."""
    classes: int
    validation: Examples | None = None
    validation_labels: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Split:
    experiment: Experiment
    corpus: Corpus
    fold: int
    seed: int

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """Each training clip's client."""
        clips = [self.corpus.clips[i] for i in self._positions("train")]
        return assign_clients(self.experiment.partitioner, clips, self.seed, self.fold)

    @property
    def population(self) -> int:
        return int(self.owners.max()) + 1

    def check(self) -> None:
        """Raise UserError now for whatever would stop this run later."""
        if self.fold not in self.corpus.folds:
            raise UserError(f"There is no fold {self.fold}. The folds here are {list(self.corpus.folds)}.")
        if self.experiment.general.normalise == "speaker" and any(
            c.speaker is None for c in self.corpus.clips
        ):
            raise UserError('This corpus does not name its speakers, so normalise must be "clip" or "none".')
        self.experiment.federation.cohort_size(self.population)
        for model in self.experiment.noise.values():
            model.describe(len(self.corpus.classes))

    def label_errors(self) -> dict[str, object]:
        """How many training clips really got a wrong label, for the run record."""
        wrong = self._given_labels != self._true_labels("train")
        by_client = np.bincount(self.owners, wrong) / np.bincount(self.owners)
        return {"label_error_rate": float(wrong.mean()), "label_error_rate_by_client": by_client.tolist()}

    def load(self, contents: str, workers: Workers) -> FederatedData:
        """`contents` is a digest of the audio and of any weights that the features read."""
        # A side's features cover every clip that any fold puts there, so that folds share them.
        covered = {
            s: np.unique(np.concatenate([getattr(f, s) for f in self.corpus.folds.values()])) for s in SIDES
        }
        keys = {side: self.extractions[side].key(digest(contents, covered[side].tolist())) for side in SIDES}
        examples = {}
        for side in SIDES:
            clips = [self.corpus.clips[i] for i in covered[side]]
            features = self.extractions[side].cached(keys[side], clips, workers, set(keys.values()))
            rows = np.searchsorted(covered[side], self._positions(side))
            speakers = [clips[row].speaker for row in rows]
            normalise = self.experiment.general.normalise
            examples[side] = Examples.cut(features, rows, speakers, normalise, self._window(side))
        train = examples["train"]
        clients, labels = members(self.owners[train.clips]), self._given_labels[train.clips]
        return FederatedData(
            train, examples["test"], clients, labels, self._true_labels("test"), len(self.corpus.classes)
        )

    @functools.cached_property
    def extractions(self) -> dict[str, Extraction]:
        """By side. Test audio stays clean."""
        experiment = self.experiment
        noise = {name: model for name, model in experiment.noise.items() if model.changes_audio}
        return {
            "train": Extraction(experiment.dataset, experiment.features, noise, self.seed),
            "test": Extraction(experiment.dataset, experiment.features, {}, self.seed),
        }

    @functools.cached_property
    def _given_labels(self) -> np.ndarray:
        true, classes = self._true_labels("train"), len(self.corpus.classes)
        return corrupt_labels(true, self.owners, self.experiment.noise, classes, self.seed, self.fold)

    def _true_labels(self, side: str) -> np.ndarray:
        return np.array([self.corpus.clips[i].label for i in self._positions(side)], np.int64)

    def _positions(self, side: str) -> list[int]:
        return getattr(self.corpus.folds[self.fold], side)

    def _window(self, side: str) -> tuple[int, int] | None:
        if not (segments := self.corpus.segments):
            return None
        rate = self.experiment.features.frames_per_second
        step = segments.train_step if side == "train" else segments.test_step
        return max(round(segments.length * rate), 1), max(round(step * rate), 1)
