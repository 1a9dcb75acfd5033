import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, model_validator

import fedaudio
from fedaudio_builtin.datasets.metadata import read_rows

_ROUNDING = 0.02  # How far from 1 a row of rounded figures may add up to.


class LabelMatrix(fedaudio.Noise):
    """Wrong training labels from your own matrix: row i, column j is the chance that class i gets label j."""

    strength: Annotated[float, Field(ge=0, le=1, title="Strength of label errors"), fedaudio.PerClient] = 1.0
    """Multiplies the chance of every error. Also a range, "0 to 1", or shares of clients, "30% at 0.5"."""
    path: Path | None = None
    """A CSV file, with the classes' names in its first row and its first column, in any order."""
    matrix: tuple[tuple[NonNegativeFloat, ...], ...] | None = None
    """In place of a file: the rows, in the order of the corpus's classes."""

    incidental: ClassVar[set[str]] = {"path"}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.matrix is None):
            raise ValueError("give either path or matrix")
        return self

    def files(self, data: Path) -> Sequence[Path]:
        return [self.path] if self.path else []

    def for_corpus(self, corpus: fedaudio.Corpus) -> Self:
        classes = corpus.classes
        rows = read_matrix(self.path, classes) if self.path else self.matrix or ()
        if {len(rows), *map(len, rows)} != {len(classes)}:
            raise fedaudio.UserError(
                f"The label matrix needs {len(classes)} rows of {len(classes)}, for {', '.join(classes)}."
            )
        for name, row in zip(classes, rows, strict=True):
            if round(abs(sum(row) - 1), 9) > _ROUNDING:
                turned = np.allclose(np.sum(rows, axis=0), 1, atol=_ROUNDING)
                raise fedaudio.UserError(
                    f"{self.path or 'The label matrix'}: the chances in the row of {name} add up to "
                    f"{sum(row):g}, not 1." + (" The columns do: a row is a true class." if turned else "")
                )
        return self.model_copy(update={"matrix": rows})

    def corrupt_labels(self, labels: np.ndarray, classes: int, rng: Generator) -> np.ndarray:
        bounds = np.array(self.matrix).cumsum(axis=1)
        bounds /= bounds[:, -1:]
        # No draw depends on the strength, so a higher one keeps a lower one's errors and adds to them.
        drawn = (rng.random((len(labels), 1)) >= bounds[labels]).sum(axis=1)
        return np.where(rng.random(len(labels)) < self.strength, drawn, labels)


def read_matrix(path: Path, classes: Sequence[str]) -> tuple[tuple[float, ...], ...]:
    """The file's rows and columns, in the order of `classes`."""
    names = [name.casefold() for name in classes]
    lines = list(read_rows(path, names, others=True))
    others = [column for column in lines[0][1] if column not in names] if lines else []
    # The corner may have any name or none, so it is known by the classes under it.
    if (
        strays := [c for c in others if not any(cells[c].casefold() in names for _, cells in lines)]
        or others[1:]
    ):
        raise fedaudio.UserError(f"{path}: the corpus has no class {strays[0]}.")
    corner = others[0] if others else ""
    rows: dict[str, tuple[float, ...]] = {}
    for line, cells in read_rows(path, [corner, *names]):
        if (true := cells[corner].casefold()) not in names or true in rows:
            raise fedaudio.UserError(
                f"{path}, line {line}: {cells[corner]!r} should be one of the corpus's classes, listed once."
            )
        rows[true] = tuple(_chance(cells[name], f"{path}, line {line}") for name in names)
    if missing := [name for name in names if name not in rows]:
        raise fedaudio.UserError(f"{path}: there is no row for {', '.join(missing)}.")
    return tuple(rows[name] for name in names)


def _chance(cell: str, place: str) -> float:
    """A spreadsheet may write 0.25 as 0,25 or 25%, and 0 as nothing."""
    try:
        chance = float(cell.removesuffix("%").replace(",", ".") or 0) / (100 if cell.endswith("%") else 1)
    except ValueError:
        chance = math.nan
    if not 0 <= chance <= 1:
        raise fedaudio.UserError(f"{place}: {cell!r} is not a chance from 0 to 1.")
    return chance
