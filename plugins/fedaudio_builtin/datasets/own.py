"""What `folder` and `manifest` share: from labelled files to classes and folds."""

import os
import re
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from fedaudio import Clip, Corpus, Dataset, Fold, UserError
from fedaudio_builtin.datasets.folds import link, stratified

_USUAL_FOLDS = 5
_SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_FOLD = re.compile(r"(?:fold[ _-]?)?(\d{1,9})(?:[.,]0{1,2})?", re.IGNORECASE)


class Entry(NamedTuple):
    id: str
    path: Path
    cells: Mapping[str, str]
    """The label, and whatever else is known, by lower-case name. None is empty."""
    where: str
    """For messages."""
    span: tuple[float, float] | None = None


class OwnCorpus(Dataset):
    fold_count: int | None = Field(None, ge=2, le=1000)
    """How many folds to make, where no split is given. By default 5, or one a speaker if there are fewer."""
    group_by: str | tuple[str, ...] = ()
    """Columns, such as "site", whose values each stay on one side. Speakers and sources always do."""
    metric: Literal["accuracy", "f1"] = "accuracy"
    """The score that tables show; "f1" is macro-F1."""

    @abstractmethod
    def entries(self, root: Path) -> Sequence[Entry]:
        """One or more, in any order."""

    def load(self, root: Path) -> Corpus:
        entries = sorted(self.entries(root), key=lambda entry: entry.id)
        for column in ("label", "speaker", *self._named_columns):
            _refuse_lookalikes(entries, column)
        classes = sorted({entry.cells["label"] for entry in entries})
        if len(classes) < 2:
            raise UserError(f"Every clip in {root} has the label {classes[0]}. Two classes are needed.")
        clips = _clips(entries, classes)
        bonds = self._bonds(clips)
        groups = link(bonds.values(), len(clips))
        if given := _given_folds(entries):
            if self.fold_count:
                raise UserError("dataset.fold_count cannot be set, since the corpus gives its own split.")
            folds, notes = given
            notes += _straddlers(bonds, folds)
        else:
            folds = Fold.leave_one_out(stratified(clips, groups, self._count(max(groups) + 1, list(bonds))))
            notes = _unknown_speakers(clips, [name for name in bonds if name != "file"])
        notes += _unseen_classes(clips, classes, folds)
        return Corpus(clips, classes, folds, self.metric, notes=notes, groups=groups)

    @property
    def _named_columns(self) -> list[str]:
        names = [self.group_by] if isinstance(self.group_by, str) else self.group_by
        return [name.casefold() for name in names]

    def _bonds(self, clips: Sequence[Clip]) -> dict[str, list[str | None]]:
        """By column, the values that hold clips on one side."""
        bonds = {"speaker": [clip.speaker for clip in clips], "source": [clip.source for clip in clips]}
        if any(clip.span for clip in clips):
            bonds["file"] = [str(clip.path) for clip in clips]
        for name in self._named_columns:
            bonds[name] = values = [clip.metadata().get(name) for clip in clips]
            if not all(values):
                clip = clips[values.index(None)]
                known = ", ".join(clip.metadata()) or "no columns"
                raise UserError(f"dataset.group_by: {clip.id} has no {name}. It has {known}.")
        return {name: values for name, values in bonds.items() if any(values)}

    def _count(self, groups: int, columns: Sequence[str]) -> int:
        count = self.fold_count or max(min(_USUAL_FOLDS, groups), 2)
        if count > groups:
            rule = f" with each {' and '.join(columns)} on one side" if columns else ""
            way_on = f"Lower dataset.fold_count to {groups}" if groups > 1 else "Give a split or fold column"
            raise UserError(f"{count} folds cannot be made{rule}: there is only room for {groups}. {way_on}.")
        return count


def composed(text: str) -> str:
    """macOS writes é as two characters. Ids and labels must be the same on every machine."""
    return unicodedata.normalize("NFC", text)


def shared_folders(paths: Sequence[str], separator: str) -> int:
    """How many characters are taken up by the folders that all the paths start with."""
    return os.path.commonprefix(paths).rfind(separator) + 1  # noqa: RUF071 (cut back to a whole folder)


def _refuse_lookalikes(entries: Sequence[Entry], column: str) -> None:
    """Read as two, "Dog" and "dog" would be two classes, or put one speaker on both sides."""
    examples = {entry.cells.get(column, ""): entry for entry in entries}
    spellings: dict[str, str] = {}
    for text, entry in examples.items():
        bare = unicodedata.normalize("NFKC", text).casefold().rstrip(".\0")
        # Single letters are codes, in which case counts.
        if len(bare) > 1 and (other := spellings.setdefault(bare, text)) != text:
            raise UserError(
                f"{entry.where}: {column} is {text!r}, and elsewhere {other!r}. "
                "Spell them alike if they are one, or further apart if they are two."
            )


def _clips(entries: Sequence[Entry], classes: Sequence[str]) -> list[Clip]:
    labels = {name: number for number, name in enumerate(classes)}
    cuts = Counter(entry.path for entry in entries if entry.span)
    clips = []
    for entry in entries:
        columns = dict(entry.cells)
        label, speaker, source = (
            columns.pop("label"),
            columns.pop("speaker", None),
            columns.pop("source", None),
        )
        if not source and entry.span and cuts[entry.path] > 1:
            source = entry.id.rpartition("@")[0]
        clips.append(Clip(entry.id, labels[label], entry.path, speaker, source, entry.span, columns))
    return clips


def _given_folds(entries: Sequence[Entry]) -> tuple[dict[int, Fold], list[str]] | None:
    split, fold = (any(name in entry.cells for entry in entries) for name in ("split", "fold"))
    if split and fold:
        raise UserError("There is both a split and a fold column. Rename the one that should not decide.")
    if split:
        return {1: _given_split(entries)}, []
    if not fold:
        return None
    numbers = []
    for entry in entries:
        if not (number := _FOLD.fullmatch(text := entry.cells.get("fold", ""))):
            raise UserError(f"{entry.where}: fold is {text!r}. It should be a whole number.")
        numbers.append(int(number[1]))
    if not 2 <= len(set(numbers)) <= 1000:
        raise UserError(f"The fold column should name from 2 to 1,000 folds, not {len(set(numbers)):,}.")
    if 0 in numbers:
        note = "The corpus counts its folds from 0, so each is one higher here."
        return Fold.leave_one_out([number + 1 for number in numbers]), [note]
    return Fold.leave_one_out(numbers), []


def _given_split(entries: Sequence[Entry]) -> Fold:
    sides: dict[str, list[int]] = {side: [] for side in _SIDES.values()}
    for position, entry in enumerate(entries):
        if (text := entry.cells.get("split", "")).casefold() not in _SIDES:
            raise UserError(f"{entry.where}: split is {text!r}. It should be train, validation or test.")
        sides[_SIDES[text.casefold()]].append(position)
    for side in ("train", "test"):
        if not sides[side]:
            raise UserError(f"The split column has no {side} clip.")
    return Fold(**sides)


def _unknown_speakers(clips: Sequence[Clip], columns: Sequence[str]) -> list[str]:
    risk = "so one voice may be on both sides, which would flatter the scores."
    if "speaker" not in columns:
        return [f"The split is by {' and '.join(columns) or 'clip'}: no speaker is named, {risk}"]
    if unnamed := sum(not clip.speaker for clip in clips):
        return [f"The split is by clip for the {unnamed:,} of {len(clips):,} that name no speaker, {risk}"]
    return []


def _straddlers(bonds: Mapping[str, Sequence[str | None]], folds: Mapping[int, Fold]) -> Iterator[str]:
    for name, values in bonds.items():
        shared: set[str] = set()
        for fold in folds.values():
            held_out = {values[i] for side in (fold.test, fold.validation) for i in side}
            shared.update(filter(None, held_out.intersection(values[i] for i in fold.train)))
        if shared and name != "file":  # A file that is cut up is a source too.
            others = f" and {len(shared) - 1:,} more" if len(shared) > 1 else ""
            yield f"The given split has {name} {min(shared)}{others} on both sides."


def _unseen_classes(
    clips: Sequence[Clip], classes: Sequence[str], folds: Mapping[int, Fold]
) -> Iterator[str]:
    totals = Counter(clip.label for clip in clips)
    for number, fold in folds.items():
        tested = Counter(clips[i].label for i in fold.test)
        held_out = tested + Counter(clips[i].label for i in fold.validation)
        if unseen := sorted(classes[label] for label in tested if held_out[label] == totals[label]):
            others = f" and {len(unseen) - 1:,} more" if len(unseen) > 1 else ""
            yield f"Fold {number} tests on class {unseen[0]}{others} with no clip to train on."
