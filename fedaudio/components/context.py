"""What a component may know of the round in progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from fedaudio.errors import UserError
from fedaudio.randomness import keyed_rng


@dataclass(frozen=True)
class RoundContext:
    seed: int
    round: int
    """Counted from 1."""
    _rounds: int
    population: int
    """How many clients there are."""
    cohort: tuple[int, ...] = ()
    """The clients whose updates are being aggregated, in the order of the rows."""
    cohort_size: int = 0
    """How many the experiment draws a round, drop-outs included."""
    steps: tuple[int, ...] = ()
    """How many local steps each of them took."""
    class_counts: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    """[cohort, classes], by the labels that the clients trained on."""
    logged: dict[str, float] = field(default_factory=dict)
    asked_for: set[str] = field(default_factory=set)

    @property
    def rounds(self) -> int:
        """The total. A run that reads it cannot be the start of a longer one."""
        self.asked_for.add("rounds")
        return self._rounds

    def rng(self, *purpose: int | str) -> np.random.Generator:
        """A generator that depends on the run's seed, the round and `purpose`, and on nothing else."""
        return keyed_rng(self.seed, self.round, *purpose)

    def log(self, name: str, value: float) -> None:
        """Add a number to this round's line of metrics.jsonl."""
        try:
            self.logged[name] = float(value)
        except (TypeError, ValueError) as error:
            raise UserError(f"`log` takes one number for {name}, such as a mean over the clients.") from error


current_round: ContextVar[RoundContext] = ContextVar("current_round")


@contextmanager
def within(context: RoundContext) -> Iterator[None]:
    token = current_round.set(context)
    try:
        yield
    finally:
        current_round.reset(token)
