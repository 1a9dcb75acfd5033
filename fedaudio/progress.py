"""Messages and progress bars, on standard error. A log file gets a line now and then in place of bars."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 60

console = Console(stderr=True, markup=False, emoji=False, highlight=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TimeRemainingColumn(),
    console=console,
    transient=True,
    refresh_per_second=2,
    speed_estimate_period=300,
)


def say(message: str, style: str | None = None) -> None:
    console.print(message, style=style, soft_wrap=not console.is_terminal)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Shows a bar with the time left, and gives the function that advances it. Bars nest."""
    task = _bars.add_task(description, total=total)
    live = console.is_interactive or console.is_jupyter
    began = last_line = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, last_line
        done += amount
        _bars.advance(task, amount)
        if not live and done and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            left = timedelta(seconds=round((last_line - began) * max(total - done, 0) / done))
            say(f"{description}: {done / total:.0%}, about {left} left")

    if live:
        _bars.start()
    try:
        yield advance
    finally:
        _bars.remove_task(task)
        if live and not _bars.tasks:
            _bars.stop()
