"""What a dataset plugin returns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, get_args

from fedaudio import limits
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
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Whatever else is known of it, such as its site or device, under lower-case names."""

    def __post_init__(self) -> None:
        if isinstance(self.path, str):
            object.__setattr__(self, "path", Path(self.path))

    def metadata(self) -> dict[str, str]:
        """The speaker, the source and the other columns, where they are known."""
        named = {"speaker": self.speaker, "source": self.source, **self.columns}
        return {name: value for name, value in named.items() if value}


@dataclass(frozen=True)
class Fold:
    """Positions in the corpus's list of clips."""

    train: Sequence[int]
    test: Sequence[int]
    validation: Sequence[int] = ()
    """Where the corpus sets some aside itself."""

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
    notes: Sequence[str] = ()
    """Sentences that whoever reads the scores should know. Tables show them, and records keep them."""
    groups: Sequence[int] | None = None
    """A number for each clip, shared by those that belong on one side of any further split."""
    skipped: Sequence[str] = ()
    """The ids of the clips that were left out because they could not be read."""

    def __post_init__(self) -> None:
        if self.metric not in get_args(Metric):
            raise UserError(f"A corpus's metric is one of {get_args(Metric)}, not {self.metric!r}.")
        limits.CLASSES.check(len(self.classes), f"{len(self.classes):,}", "Are the labels the right ones?")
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
            train, test, validation = set(fold.train), set(fold.test), set(fold.validation)
            if not (train and test and all(side <= positions for side in (train, test, validation))):
                raise UserError(f"Each side of fold {number} must hold positions in the list of clips.")
            if shared := train & test:
                raise UserError(f"Fold {number} both trains and tests on {self.clips[min(shared)].id}.")
            if shared := (validation & train) | (validation & test):
                raise UserError(
                    f"Fold {number} validates on {self.clips[min(shared)].id}, and uses it again."
                )
        if self.groups is not None and len(self.groups) != len(self.clips):
            raise UserError(
                f"A corpus of {len(self.clips)} clips has {len(self.groups)} numbers in `groups`."
            )

    def skipping(self, unreadable: Collection[str]) -> Self:
        """Without the clips that have these ids. The others keep their folds."""
        kept = [i for i, clip in enumerate(self.clips) if clip.id not in unreadable]
        moved = {old: new for new, old in enumerate(kept)}
        folds = {}
        for number, fold in self.folds.items():
            sides = [
                [moved[i] for i in side if i in moved] for side in (fold.train, fold.test, fold.validation)
            ]
            if not (sides[0] and sides[1]):
                raise UserError(f"One side of fold {number} has no clip that can be read.")
            folds[number] = Fold(*sides)
        count = f"{len(self.clips) - len(kept):,} of {len(self.clips):,} clips"
        return replace(
            self,
            clips=[self.clips[i] for i in kept],
            folds=folds,
            partial=", ".join(filter(None, [self.partial, f"{count} skipped as unreadable"])),
            groups=None if self.groups is None else [self.groups[i] for i in kept],
            skipped=[clip.id for clip in self.clips if clip.id in unreadable],
        )
