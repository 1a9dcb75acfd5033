"""Counts as heat maps: who holds which classes, and which classes a model confuses."""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from fedaudio.results.plots.style import shortened, styled, wrapped

_MOST_NAMED = 60
_MOST_ANNOTATED = 10


@styled()
def client_classes(counts: ArrayLike, classes: Sequence[str], title: str) -> Figure:
    """`counts` is [clients, classes]. Clients are sorted by size, and not named."""
    counts = np.asarray(counts)
    counts = counts[
        np.argsort(-counts.sum(axis=1), kind="stable")
    ]  # By class, even IID would show a diagonal.
    figure = Figure((7, 1.8 + 0.14 * min(len(classes), _MOST_NAMED)), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(
        counts.T,
        cmap="Blues",
        norm=PowerNorm(0.5, 0, max(counts.max(), 1)),  # So that one large client does not blank the rest.
        aspect="auto",
        extent=(0.5, len(counts) + 0.5, len(classes) - 0.5, -0.5),
    )
    axes.set(title=wrapped(title, 80), xlabel="Clients, the largest first", ylabel="Class")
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
    # One Axes, measured in inches from the first panel's corner: a grid of Axes with ticks is far slower.
    across = min(len(matrices), panels_across(len(classes)))
    down, side = math.ceil(len(matrices) / across), 7.5 / panels_across(len(classes))
    named = [shortened(name, 18) for name in classes] if len(classes) <= _MOST_NAMED else []
    size, centres = min(8, 62 * side / len(classes)), (np.arange(len(classes)) + 0.5) * side / len(classes)
    headings = [wrapped(label, int(13 * side)) for label in matrices]
    above = 0.15 + 0.15 * max(len(heading.splitlines()) for heading in headings)
    font = FontProperties(size=size)
    lengths = [text_to_path.get_text_width_height_descent(name, font, ismath=False)[0] for name in named]
    margin = 0.45 + max(lengths, default=0) / 72
    width, height = across * (side + 0.15), down * (side + above) - above
    title = wrapped(title, int(12 * (margin + width + 0.8)))
    top = above + 0.15 + 0.17 * len(title.splitlines())
    figure = Figure((margin + width + 0.8, top + height + margin))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(-margin, width + 0.8), ylim=(height + margin, -top), autoscale_on=False)
    axes.set_axis_off()
    scale = ScalarMappable(Normalize(0, 100), "Blues")
    for index, (heading, matrix) in enumerate(zip(headings, matrices.values(), strict=True)):
        counts, x, y = np.asarray(matrix), index % across * (side + 0.15), index // across * (side + above)
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        colours, extent = scale.to_rgba(shares, bytes=True), (x, x + side, y + side, y)
        axes.imshow(colours, extent=extent, aspect="auto", interpolation="none")
        axes.add_artist(Rectangle((x, y), side, side, fill=False, color="0.7", linewidth=0.8))
        axes.text(x + side / 2, y - 0.05, heading, ha="center", va="bottom")
        for name, centre in zip(named, centres, strict=False):
            if index % across == 0:
                axes.text(x - 0.05, y + centre, name, ha="right", va="center", size=size)
            if index + across >= len(matrices):
                axes.text(x + centre, y + side + 0.05, name, ha="center", va="top", size=size, rotation=90)
        if len(classes) <= _MOST_ANNOTATED:
            _annotate(axes, shares, x + centres, y + centres, size - 1)
    bar = axes.inset_axes((width, 0, 0.15, side), transform=axes.transData)
    figure.colorbar(scale, bar, label="% of the true class")
    figure.suptitle(title, y=1 - 0.08 / figure.get_figheight())
    figure.supxlabel("Predicted class", y=0.08 / figure.get_figheight())
    figure.supylabel("True class", x=0.08 / figure.get_figwidth())
    return figure


def _annotate(axes: Axes, shares: np.ndarray, xs: np.ndarray, ys: np.ndarray, size: float) -> None:
    rows, columns = np.nonzero(shares >= 0.5)
    numbers = PathCollection(
        [_outline(f"{share:.0f}", size) for share in shares[rows, columns]],
        offsets=np.column_stack([xs[columns], ys[rows]]),
        offset_transform=axes.transData,
        transform=Affine2D().scale(1 / 72) + axes.figure.dpi_scale_trans,
        facecolors=["white" if share > 60 else "black" for share in shares[rows, columns]],
        linewidths=0,
    )
    axes.add_collection(numbers, autolim=False)


@functools.lru_cache(maxsize=1024)
def _outline(text: str, size: float) -> Path:
    """Centred, in points."""
    path = TextPath((0, 0), text, size=size)
    return Path(path.vertices - (path.vertices.max(axis=0) / 2), path.codes)
