from decimal import ROUND_HALF_UP, Decimal
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

import fedaudio


class LabelErrors(fedaudio.Noise):
    """Wrong training labels, drawn from a random transition matrix for each client."""

    ratio: Annotated[float, Field(ge=0, le=1, title="Error ratio"), fedaudio.PerClient]
    """The chance that a label is wrong. Also a range, "0 to 0.5", or shares of clients, "30% at 0.5"."""
    sparsity: float = Field(0, ge=0, le=1)
    """The share of confusions between classes that never happen. Exactly 1 means no errors."""

    def describe(self, classes: int) -> dict[str, float]:
        if self._makes_no_errors:
            return {"sparsity": 1.0}
        return {"sparsity": self._zeros(classes) / (classes * (classes - 1))}

    def corrupt_labels(self, labels: np.ndarray, classes: int, rng: Generator) -> np.ndarray:
        if self._makes_no_errors:
            return labels.copy()
        # No draw depends on the ratio, so a higher one keeps a lower one's errors and adds to them.
        confusions = draw_confusions(classes, self._zeros(classes), rng)
        wrong_labels = draw_from_rows(confusions, labels, rng).astype(labels.dtype)
        return np.where(rng.random(len(labels)) < self.ratio, wrong_labels, labels)

    @property
    def _makes_no_errors(self) -> bool:
        return self.ratio == 0 or self.sparsity == 1

    def _zeros(self, classes: int) -> int:
        """How many entries off the diagonal are zero."""
        if classes < 2:
            raise fedaudio.UserError(f"Label errors need at least 2 classes, and the corpus has {classes}.")
        entries = classes * (classes - 1)
        largest = (classes - 2) / (classes - 1)
        # Enough digits that the value as printed gives the same number of zeros.
        printed = round(largest, len(str(entries)))
        if self.sparsity > max(largest, printed):
            raise fedaudio.UserError(
                f"Label errors cannot have sparsity {self.sparsity} with {classes} classes, since each class "
                f"needs another to be mistaken for. The largest possible is {printed:.12g}."
            )
        # In decimal, since in binary 0.35 × 90 falls just short of 31.5.
        return int((Decimal(str(self.sparsity)) * entries).to_integral_value(ROUND_HALF_UP))


def draw_confusions(classes: int, zeros: int, rng: Generator) -> np.ndarray:
    """[true label, given label]: whether that error can happen. Every row has at least one that can."""
    rows = np.arange(classes)
    confusions = ~np.eye(classes, dtype=bool)
    removable = confusions.copy()
    removable[rows, (rows + rng.integers(1, classes, size=classes)) % classes] = False
    confusions.flat[rng.choice(np.flatnonzero(removable), zeros, replace=False)] = False
    return confusions


def draw_from_rows(allowed: np.ndarray, rows: np.ndarray, rng: Generator) -> np.ndarray:
    """For each of `rows`, one of its allowed columns, all equally likely."""
    columns = np.nonzero(allowed)[1]
    counts = allowed.sum(axis=1)
    starts = counts.cumsum() - counts
    return columns[starts[rows] + rng.integers(counts[rows])]
