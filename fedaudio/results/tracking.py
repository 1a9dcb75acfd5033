"""Feeds trackers from the run record, off the training thread."""

import queue
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fedaudio.components.tracker import Tracker
from fedaudio.progress import say
from fedaudio.results.record import Line, RunRecord


class Tracking:
    """One thread for each tracker, which takes a sweep's runs in turn. Training never waits for it."""

    def __init__(self) -> None:
        self._threads: dict[str, ThreadPoolExecutor] = {}

    @contextmanager
    def feed(
        self, trackers: Mapping[str, Tracker], run: RunRecord
    ) -> Iterator[Callable[[Iterable[Line]], None]]:
        queues: list[queue.SimpleQueue[Line | None]] = []
        for name, tracker in trackers.items():
            queues.append(queue.SimpleQueue())
            thread = self._threads.setdefault(name, ThreadPoolExecutor(1))
            thread.submit(_track, name, tracker, run, iter(queues[-1].get, None))

        def send(lines: Iterable[Line | None]) -> None:
            for line in lines:
                for waiting in queues:
                    waiting.put(line and dict(line))

        try:
            yield send
        finally:
            send([None])

    def close(self) -> None:
        for thread in self._threads.values():
            thread.shutdown()


def _track(name: str, tracker: Tracker, run: RunRecord, lines: Iterator[Line]) -> None:
    try:
        tracker.track(run, lines)
    except Exception as error:
        say(f"The tracker {name} failed on {run.id}, whose own record is not affected: {error}", "yellow")
