from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fedaudio.components.base import Component

if TYPE_CHECKING:
    from fedaudio.results.record import RunRecord


class Tracker(Component):
    """Reports runs somewhere else. It has its own thread, and an error in it does not stop training."""

    @abstractmethod
    def track(self, run: "RunRecord", rounds: Iterator[dict[str, float]]) -> None:
        """Called when a run starts or resumes.

        `rounds` yields the lines of metrics.jsonl, from the first, as they are checkpointed. It ends
        with the run, and `run.summary()` is then final.
        """
