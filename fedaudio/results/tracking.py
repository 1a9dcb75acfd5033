"""Feeds trackers from the run record, off the training thread."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fedaudio.components.tracker import Tracker
from fedaudio.progress import say
from fedaudio.results.reading import read_results
from fedaudio.results.record import Line, RunRecord

Batch = list[Line] | None
"""None after a run's last."""


class Tracking:
    """A thread for each run and tracker, since runs train side by side. Training never waits for one."""

    def __init__(self, out: Path, trackers: Iterable[Mapping[str, Tracker]]) -> None:
        """`trackers` are each cell's. Those with the same name and options become one."""
        self._out = out
        self._trackers = {_key(*item): item[1] for own in trackers for item in own.items()}
        self._threads: list[threading.Thread] = []

    @contextmanager
    def feed(self, trackers: Mapping[str, Tracker], run: RunRecord) -> Iterator[Callable[[list[Line]], None]]:
        queues = [queue.SimpleQueue[Batch]() for _ in trackers]
        for (name, given), batches in zip(trackers.items(), queues, strict=True):
            arguments = name, run.id, self._trackers[_key(name, given)].track, run, _lines(batches)
            self._threads.append(threading.Thread(target=_guarded, args=arguments, daemon=True))
            self._threads[-1].start()

        def send(lines: Batch) -> None:
            for batches in queues:
                batches.put(lines and list(lines))

        try:
            yield send
        finally:
            send(None)

    def close(self) -> None:
        for thread in self._threads:
            thread.join()
        for (name, _), tracker in self._trackers.items():
            _guarded(name, self._out.name, lambda own=tracker: own.end(read_results(self._out)))


def _key(name: str, tracker: Tracker) -> tuple[str, str]:
    return name, tracker.model_dump_json()


def _lines(batches: queue.SimpleQueue[Batch]) -> Iterator[Line]:
    for batch in iter(batches.get, None):
        yield from map(dict, batch or ())


def _guarded(name: str, subject: str, call: Callable[..., None], *arguments: object) -> None:
    try:
        call(*arguments)
    except Exception as error:
        say(f"The tracker {name} failed on {subject}, whose own record is not affected: {error}", "yellow")
