"""Counts as heat maps: who holds which classes, and which classes a model confuses."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fedaudio.results.plots.style import shortened, styled, wrapped

_MOST_NAMED = 60
_MOST_ANNOTATED = 10


@styled()
def client_classes(counts: ArrayLike, classes: Sequence[str], title: str) -> Figure:
    """`counts` is [clients, classes]. Clients are sorted by their commonest class, and not named."""
    counts = np.asarray(counts)
    counts = counts[np.lexsort((-counts.sum(axis=1), counts.argmax(axis=1)))]
    figure = Figure((7, 1.8 + 0.14 * min(len(classes), _MOST_NAMED)), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(
        counts.T,
        cmap="Blues",
        norm=PowerNorm(0.5, 0, max(counts.max(), 1)),  # So that one large client does not blank the rest.
        aspect="auto",
        extent=(0.5, len(counts) + 0.5, len(classes) - 0.5, -0.5),
    )
    axes.set(title=wrapped(title, 80), xlabel="Clients, sorted by their commonest class", ylabel="Class")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(classes) <= _MOST_NAMED:
        axes.set_yticks(range(len(classes)), map(shortened, classes), fontsize=8)
    figure.colorbar(image, label="Training clips", ticks=MaxNLocator(5, integer=True))
    return figure


def panels_across(classes: int) -> int:
    """How many confusion matrices fit side by side, and stay legible."""
    return 4 if classes <= 6 else 3 if classes <= _MOST_ANNOTATED else 2


@styled()
def confusions(matrices: Mapping[str, ArrayLike], classes: Sequence[str], title: str) -> Figure:
    """A panel for each matrix of [true, predicted] counts, as percentages of the true class."""
    across = min(len(matrices), panels_across(len(classes)))
    down, side = math.ceil(len(matrices) / across), 8 / panels_across(len(classes))
    figure = Figure((max(across * side + 1.8, 4.5), down * (side + 0.3) + 1.2), layout="constrained")
    panels = figure.subplots(down, across, squeeze=False).ravel()
    named = [shortened(name, 18) for name in classes] if len(classes) <= _MOST_NAMED else []
    size = min(8, 62 * side / len(classes))
    for index, (label, matrix) in enumerate(matrices.items()):
        counts, axes = np.asarray(matrix), panels[index]
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        axes.set_title(wrapped(label, int(13 * side)), y=1)
        columns, rows = named if index + across >= len(matrices) else [], [] if index % across else named
        axes.set_xticks(range(len(columns)), columns, rotation=90, fontsize=size)
        axes.set_yticks(range(len(rows)), rows, fontsize=size)
        axes.spines[:].set(visible=True, color="0.7")
        for (row, column), share in np.ndenumerate(shares if len(classes) <= _MOST_ANNOTATED else []):
            if share >= 0.5:
                look = {"color": "white" if share > 60 else "black", "fontsize": size - 1, "in_layout": False}
                axes.text(column, row, f"{share:.0f}", ha="center", va="center", **look)
    for unused in panels[len(matrices) :]:
        unused.set_axis_off()
    figure.colorbar(image, ax=panels, label="% of the true class", aspect=12 * down + 8, shrink=0.8)
    figure.suptitle(wrapped(title, int(12 * figure.get_figwidth())))
    figure.supxlabel("Predicted class")
    figure.supylabel("True class")
    return figure
