"""Stopwatches, and Markdown tables of what they show."""

import statistics
import time
from collections.abc import Callable, Sequence

SECONDS_A_TIMING = 0.3


def wall(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def cpu(work: Callable[[], object]) -> float:
    """The median CPU seconds of a call, after one to warm up."""
    work()
    times: list[float] = []
    end = time.process_time() + SECONDS_A_TIMING
    while (start := time.process_time()) < end or len(times) < 3:
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def compared(name: str, ours: float, theirs: float, digits: int = 0) -> list[str]:
    return [name, f"{1e3 * ours:,.{digits}f}", f"{1e3 * theirs:,.{digits}f}", f"{theirs / ours:.1f}×"]


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    return "\n".join(["", lines[0], "|---|" + "--:|" * (len(heads) - 1), *lines[1:]])
