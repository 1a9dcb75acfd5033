"""What the plots share: colours that colour-blind readers can tell apart, and users' text kept as text."""

import gc
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, less its yellow, which is faint on white.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "osD^vPX"
_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 2)))
_SETTINGS = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "figure.labelsize": 9,
    "figure.dpi": 150,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # Publishers refuse matplotlib's default, Type 3.
}


@contextmanager
def styled() -> Iterator[None]:
    """Also a decorator. The user's own matplotlib settings have no effect inside, and are put back."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def look(index: int) -> dict[str, Any]:
    """Each line has its own dashes and marker too, for print in grey."""
    return {"color": COLOURS[index], "marker": _MARKERS[index], "linestyle": _DASHES[index]}


def chart(title: str, x: str, y: str, height: float = 3.4) -> tuple[Figure, Axes]:
    figure = Figure((7, height), layout="constrained")
    axes = figure.subplots()
    axes.set(title=wrapped(title, 70), xlabel=wrapped(x, 80), ylabel=y, axisbelow=True)
    axes.grid(color="0.92")
    return figure, axes


def explain(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """A legend below the axes, where it hides nothing. The figure grows to hold it."""
    labels = [wrapped(label, 95) for _, label in entries]
    across = max(1, min(len(labels), 100 // (max(map(len, labels)) + 9)))
    figure.legend([line for line, _ in entries], labels, loc="outside lower center", ncols=across)
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.19 * -(-lines // across))


def wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(text, width, max_lines=lines, placeholder="…")


def shortened(text: str, width: int = 24) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


@styled()
def encode(figure: Figure, format: str) -> bytes:
    """The figure as a "png" or a "pdf" file."""
    file = io.BytesIO()
    collecting = gc.isenabled()
    gc.disable()  # Embedding a font makes so many objects that collecting them as it goes triples its time.
    try:
        figure.savefig(file, format=format)
    finally:
        if collecting:
            gc.enable()
    figure.set_layout_engine(None)  # It is laid out now, and doing so again costs as much as drawing.
    return file.getvalue()
