"""Assembles one fold and seed of an experiment: features, examples, clients and labels."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fedaudio import limits
from fedaudio.components.corpus import Clip, Corpus
from fedaudio.components.noise import Noise
from fedaudio.data.cache import FeatureSet
from fedaudio.data.clients import Clients, assign_clients, members, stand_ins
from fedaudio.data.examples import Examples, window
from fedaudio.data.exposure import Exposure, describe
from fedaudio.data.extraction import Extraction
from fedaudio.data.faults import Faults
from fedaudio.data.holdout import Holdout, hold_out
from fedaudio.data.survey import fingerprint_files
from fedaudio.errors import UserError
from fedaudio.experiment.schema import Experiment
from fedaudio.storage import digest
from fedaudio.workers import Workers

_SAMPLE = 16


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
    """Of each validation clip, with errors if it is noisy."""
    faults: Faults = field(default_factory=Faults)


@dataclass(frozen=True, eq=False)
class Split:
    experiment: Experiment
    corpus: Corpus
    fold: int
    seed: int
    noise_files: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """What each noise model reads."""

    @functools.cached_property
    def sides(self) -> dict[str, np.ndarray]:
        """Positions in the corpus's list of clips: "train", "test", and "validation" if there is any."""
        train, validation, _ = self._holdout
        sides = {"train": train, "test": np.asarray(self.corpus.folds[self.fold].test, np.int64)}
        return sides | {"validation": validation} if len(validation) else sides

    @functools.cached_property
    def clients(self) -> Clients:
        return assign_clients(self.experiment.partitioner, self.clips("train"), self.seed, self.fold)

    @property
    def owners(self) -> np.ndarray:
        """Each training clip's client."""
        return self.clients.owners

    @property
    def population(self) -> int:
        return len(self.clients.names)

    def clips(self, side: str) -> list[Clip]:
        return [self.corpus.clips[i] for i in self.sides[side].tolist()]

    def true_labels(self, side: str) -> np.ndarray:
        return np.array([clip.label for clip in self.clips(side)], np.int64)

    @functools.cached_property
    def labels(self) -> dict[str, np.ndarray]:
        """By side, each clip's label as it is given. Test labels are always the true ones."""
        classes = len(self.corpus.classes)
        return {"test": self.true_labels("test")} | {
            side: exposure.corrupt_labels(self.true_labels(side), classes)
            for side, exposure in self.exposures.items()
            if side != "test"
        }

    def class_counts(self) -> np.ndarray:
        """[clients, classes]: training clips, by their true labels."""
        counts = np.zeros((self.population, len(self.corpus.classes)), np.int64)
        np.add.at(counts, (self.owners, self.true_labels("train")), 1)
        return counts

    def check(self) -> None:
        """Raise UserError now for whatever would stop this run later."""
        if self.fold not in self.corpus.folds:
            raise UserError(f"There is no fold {self.fold}. The folds here are {list(self.corpus.folds)}.")
        if self.experiment.general.normalise == "speaker":
            _check_speakers(self.corpus.clips)
        limits.CLIENTS.check(self.population, f"{self.population:,}", "Choose another partitioner.")
        self.experiment.federation.cohort_size(self.population)
        for model in self._noise.values():
            describe(model, len(self.corpus.classes))

    def facts(self) -> dict[str, Any]:
        """What each client really got, for the run record. It names no client or speaker."""
        wrong, sizes = self._wrong("train"), np.bincount(self.owners)
        validation = self._validation_facts() if "validation" in self.sides else None
        return {
            "client_clips": sizes.tolist(),
            "label_error_rate": float(wrong.mean()),
            "label_error_rate_by_client": (np.bincount(self.owners, wrong) / sizes).tolist(),
            "noise": self.exposures["train"].facts(len(self.corpus.classes)),
            "validation": validation,
            "validation_noisy": validation
            and bool(self.exposures["validation"].having("corrupt_audio", "corrupt_labels")),
        }

    def load(self, contents: str, workers: Workers) -> FederatedData:
        """`contents` is a digest of the audio and of any weights that the features read."""
        sets, examples = self.feature_sets(contents), {}
        for side, (key, covered) in sets.items():
            clips = [self.corpus.clips[i] for i in covered.tolist()]
            features = self.extractions[side].cached(key, clips, workers, {key for key, _ in sets.values()})
            rows = np.searchsorted(covered, self.sides[side])
            examples[side] = self._cut(features, rows, self.clips(side), side == "train")
        clips_of_examples, exposure = examples["train"].clips, self.exposures["train"]
        faulty = exposure.having("corrupt_update", "drops_out")
        return FederatedData(
            train=examples["train"],
            test=examples["test"],
            clients=members(self.owners[clips_of_examples]),
            labels=self.labels["train"][clips_of_examples],
            test_labels=self.labels["test"],
            classes=len(self.corpus.classes),
            validation=examples.get("validation"),
            validation_labels=self.labels.get("validation"),
            faults=Faults(faulty, {name: exposure.levels[name] for name in faulty}),
        )

    def feature_sets(self, contents: str) -> dict[str, tuple[str, np.ndarray]]:
        """By side, the key in the cache and the positions of the clips that the set holds."""
        covered = {side: self._covered(side) for side in self.sides}
        return {
            side: (self.extractions[side].key(digest(contents, own.tolist())), own)
            for side, own in covered.items()
        }

    def sample(self, contents: str, workers: Workers) -> Examples:
        """A few clean clips from all over the corpus."""
        clips = self.corpus.clips[:: max(len(self.corpus.clips) // _SAMPLE, 1)]
        extraction = Extraction(self.experiment.dataset, self.experiment.features, {}, 0)
        features = extraction.cached(extraction.key(digest(contents, "sample")), clips, workers, set())
        return self._cut(features, np.arange(len(clips)), clips, training=True)

    def _cut(self, features: FeatureSet, rows: np.ndarray, clips: Sequence[Clip], training: bool) -> Examples:
        frames = window(self.corpus.segments, self.experiment.features.frames_per_second, training)
        speakers = [clip.speaker for clip in clips]
        return Examples.cut(features, rows, speakers, self.experiment.general.normalise, frames)

    @functools.cached_property
    def exposures(self) -> dict[str, Exposure]:
        """By side."""
        exposures = {"train": Exposure(self._noise, self.owners, self.seed, (self.fold,))}
        noise = {
            "test": {name: model for name, model in self._noise.items() if model.test},
            "validation": self._noise if self.experiment.validation.noisy else {},
        }
        for side in [side for side in noise if side in self.sides]:
            exposures[side] = Exposure(noise[side], stand_ins(self.clips(side)), self.seed, (side, self.fold))
        return exposures

    @functools.cached_property
    def extractions(self) -> dict[str, Extraction]:
        """By side."""
        return {side: self._extraction(side) for side in self.sides}

    def _extraction(self, side: str) -> Extraction:
        exposure, levels = self.exposures[side], None
        noise = exposure.having("corrupt_audio")
        if not all(model.is_uniform for model in noise.values()):
            owners = exposure.owners[np.argsort(self.sides[side])]
            levels = np.stack([exposure.levels[name][owners] for name in noise], axis=1)
        files = [fingerprint_files(paths) for name in noise if (paths := self.noise_files.get(name))]
        return Extraction(self.experiment.dataset, self.experiment.features, noise, self.seed, levels, files)

    def _covered(self, side: str) -> np.ndarray:
        """The clips in a side's feature set: where possible, all that any fold puts there, to share it."""
        extraction, folds = self.extractions[side], self.corpus.folds.values()
        spared = side == "validation" and extraction.noise != self.extractions["train"].noise
        if extraction.levels is not None or spared:
            return np.sort(self.sides[side])
        used = np.zeros(len(self.corpus.clips), bool)
        for fold in folds:
            for positions in [fold.test] if side == "test" else [fold.train, fold.validation]:
                used[np.asarray(positions, np.int64)] = True
        return np.flatnonzero(used)

    @functools.cached_property
    def _holdout(self) -> Holdout:
        return hold_out(self.corpus, self.fold, self.experiment.validation)

    @functools.cached_property
    def _noise(self) -> dict[str, Noise]:
        return {name: model.for_corpus(self.corpus) for name, model in self.experiment.noise.items()}

    def _wrong(self, side: str) -> np.ndarray:
        return self.labels[side] != self.true_labels(side)

    def _validation_facts(self) -> dict[str, Any]:
        clips = self.clips("validation")
        return {
            "clips": len(clips),
            "speakers": len({clip.speaker for clip in clips} - {None}) or None,
            "by": self._holdout.by,
            "label_error_rate": float(self._wrong("validation").mean()),
        }


def _check_speakers(clips: Sequence[Clip]) -> None:
    if any(clip.speaker is None for clip in clips):
        raise UserError('This corpus does not name its speakers, so normalise must be "clip" or "none".')
    first: dict[str | None, int] = {}
    if all(first.setdefault(clip.speaker, clip.label) == clip.label for clip in clips):
        raise UserError(
            'Each speaker here has a single label, so normalise = "speaker" would erase what is to be '
            'learnt. Use "none" or "clip".'
        )
