from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fedaudio.components.base import Component

if TYPE_CHECKING:
    from fedaudio.results.record import RunRecord
    from fedaudio.results.sweep import Results


class Tracker(Component):
    """Reports runs somewhere else, off the training thread. An error in it does not stop training."""

    @abstractmethod
    def track(self, run: "RunRecord", rounds: Iterator[dict[str, float]]) -> None:
        """Called when a run starts or resumes, on a thread of its own: several runs may be under way.

        `rounds` yields the lines of metrics.jsonl, from the first, as they are checkpointed. It ends
        with the run, and `run.summary()` is then final.
        """

    def end(self, results: "Results") -> None:
        """Called when a command ends or is stopped, after every `track`, with all the runs in its folder."""
