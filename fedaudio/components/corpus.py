"""What a dataset plugin returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

from fedaudio.errors import UserError

Metric = Literal["accuracy", "f1"]


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    """Unique in the corpus and the same on every machine: it seeds the clip's noise."""
    label: int
    """An index into the corpus's classes."""
    path: Path | None = None
    """None if the dataset makes the audio itself, in `read`."""
    speaker: str | None = None
    source: str | None = None
    """The recording that the clip was cut from."""
    span: tuple[float, float] | None = None
    """Start and end in seconds, if the clip is only part of the file."""

    def __post_init__(self) -> None:
        if isinstance(self.path, str):
            object.__setattr__(self, "path", Path(self.path))


@dataclass(frozen=True)
class Fold:
    """Positions in the corpus's list of clips."""

    train: Sequence[int]
    test: Sequence[int]

    @classmethod
    def leave_one_out(cls, fold_of_clip: Sequence[int]) -> dict[int, Self]:
        """For each fold number that occurs, test on its clips and train on all the others."""
        return {
            number: cls(
                train=[i for i, fold in enumerate(fold_of_clip) if fold != number],
                test=[i for i, fold in enumerate(fold_of_clip) if fold == number],
            )
            for number in sorted(set(fold_of_clip))
        }


@dataclass(frozen=True)
class Segments:
    """How long clips are cut into examples, in seconds. A shorter clip is one segment."""

    length: float
    train_step: float
    test_step: float


@dataclass(frozen=True)
class Corpus:
    clips: Sequence[Clip]
    """In an order that does not depend on the file system."""
    classes: Sequence[str]
    folds: Mapping[int, Fold]
    """By number, from 1. A corpus with one fixed split has fold 1 alone."""
    metric: Metric = "accuracy"
    """The score that tables show; "f1" is macro-F1."""
    segments: Segments | None = None
    partial: str | None = None
    """If this is not the whole published corpus, how much is here: "3 of 10 folds"."""

    def __post_init__(self) -> None:
        if self.metric not in get_args(Metric):
            raise UserError(f"A corpus's metric is one of {get_args(Metric)}, not {self.metric!r}.")
        ids: set[str] = set()
        labels = range(len(self.classes))
        for clip in self.clips:
            if clip.id in ids:
                raise UserError(f"Two clips have the id {clip.id}.")
            if clip.label not in labels:
                raise UserError(
                    f"Clip {clip.id} has label {clip.label!r}, not an index into {len(labels)} classes."
                )
            ids.add(clip.id)
        if not (isinstance(self.folds, Mapping) and self.folds):
            raise UserError(
                "A corpus's folds are a dict from numbers to folds, as in {1: Fold(train, test)}."
            )
        positions = set(range(len(self.clips)))
        for number, fold in self.folds.items():
            train, test = set(fold.train), set(fold.test)
            if not (train and test and train | test <= positions):
                raise UserError(f"Each side of fold {number} must hold positions in the list of clips.")
            if shared := train & test:
                raise UserError(f"Fold {number} both trains and tests on {self.clips[min(shared)].id}.")
