"""A round of each contender, side by side."""

import statistics
import tempfile
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from fedaudio.progress import say

from .race import CONTENDERS, OURS, is_installed, race
from .timing import table
from .workloads import EVAL_EVERY, Shape, Timing, write


class Seconds(NamedTuple):
    train: float
    test: float
    round: float
    """With its share of a test."""


def present(names: Iterable[str]) -> list[str]:
    """The contenders that are installed. Prints their versions, and the others' absence."""
    found = {name: is_installed(name) for name in names}
    for name, installed in found.items():
        package = CONTENDERS[name][1]
        print(
            f"{name}: {package} {version(package)}."
            if installed
            else f"{name} is not installed, and is skipped."
        )
    return [name for name in found if found[name]]


def compare(
    title: str, shape: Shape, names: Sequence[str], passes: int, cores: int, device: str
) -> dict[str, Seconds]:
    """Prints a Markdown table."""
    timings: dict[str, list[Timing]] = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as folder:
        write(shape, Path(folder))
        for turn in range(1, passes + 1):
            for name in names:
                say(f"{title}, pass {turn} of {passes}: {name}")
                timings[name].append(race(name, Path(folder), cores, device))
    times = {name: _typical(own) for name, own in timings.items()}
    rows = [[name, *(f"{1e3 * s:,.{int(s < 0.1)}f}" for s in row)] for name, row in times.items()]
    gains = (f"{peer / own:.1f}×" for peer, own in zip(fastest_peer(times), times[OURS], strict=True))
    heads = [title, "Training, ms", "Test, ms", "Round with its half test, ms"]
    print(table(heads, [*rows, ["Against the fastest peer", *gains]]), flush=True)
    return times


def fastest_peer(times: dict[str, Seconds]) -> Seconds:
    return Seconds(*map(min, zip(*(row for name, row in times.items() if name != OURS), strict=True)))


def _typical(passes: list[Timing]) -> Seconds:
    """The mean over the rounds of a pass, and the median of that over the passes."""
    train = statistics.median(statistics.fmean(timing.train) for timing in passes)
    test = statistics.median(statistics.fmean(timing.test) for timing in passes)
    return Seconds(train, test, train + test / EVAL_EVERY)
