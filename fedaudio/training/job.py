"""What a client is asked to do, and the order in which it does it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from fedaudio.data.examples import Batch, Examples
from fedaudio.experiment.schema import ClientSettings
from fedaudio.randomness import mix
from fedaudio.training.weights import Weights


@dataclass(frozen=True)
class Turn:
    """What a training step may know, as `self.turn`."""

    start: Weights
    """The weights that the client received."""
    round: int = 1
    state: Mapping[str, Any] = field(default_factory=dict)
    """What the algorithm gave this client. It is empty in the step that checks an engine."""


@dataclass(frozen=True)
class LocalJob:
    examples: Examples
    ids: np.ndarray
    labels: np.ndarray
    settings: ClientSettings
    seed: int
    """Decides the order of the examples and every draw that the model makes."""
    turn: Turn
    importance: np.ndarray | None = None
    """A factor on each example's loss."""
    pull: float = 0.0
    shift: Tensor | None = None
    """Every gradient gets `pull * (parameters - start) + shift` added to it."""
    memory: dict[int, Any] | None = None
    """For centralized training: the state that the optimizer starts from."""

    @property
    def steps(self) -> int:
        return self.settings.epochs * -(-len(self.ids) // self.settings.batch_size)

    @property
    def examples_seen(self) -> int:
        return self.settings.epochs * len(self.ids)

    def batches(self) -> Iterator[Batch]:
        order, steps = schedule([self])
        for rows in np.split(order, steps.first[1:]):
            importance = None if self.importance is None else self.importance[rows]
            yield self.examples.batch(self.ids[rows], self.labels[rows], importance)


class Steps(NamedTuple):
    """A row for each step of some jobs, in order."""

    job: np.ndarray
    number: np.ndarray
    """Counted from 0 within the job."""
    epoch: np.ndarray
    first: np.ndarray
    rows: np.ndarray
    """The batch is `order[first : first + rows]`."""


def schedule(jobs: Sequence[LocalJob]) -> tuple[np.ndarray, Steps]:
    """The order, in positions among the jobs' examples laid end to end, shuffled anew for each epoch."""
    sizes, epochs, batch, seeds = np.array(
        [(len(job.ids), job.settings.epochs, job.settings.batch_size, job.seed) for job in jobs]
    ).T
    job_of_pass, epoch = counting(epochs)
    size, batch = sizes[job_of_pass], batch[job_of_pass]
    pass_of_example, position = counting(size)
    rank = mix((seeds[job_of_pass] >> 32)[pass_of_example], epoch[pass_of_example], position)
    position += starts(sizes)[job_of_pass][pass_of_example]
    order = position[np.argsort(pass_of_example << 32 | rank)]

    count = -(-size // batch)
    of, index = counting(count)
    done = index * batch[of]
    rows = np.minimum(batch[of], size[of] - done)
    return order, Steps(
        job_of_pass[of], epoch[of] * count[of] + index, epoch[of], starts(size)[of] + done, rows
    )


def step_key(seed: Any, number: Any) -> Any:
    """What dropout draws from. The seed's other half shuffles."""
    return mix(seed & 0xFFFF_FFFF, number, 0)


def starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


def counting(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For [2, 3]: whose each item is, [0, 0, 1, 1, 1], and which of theirs, [0, 1, 0, 1, 2]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - starts(counts)[owner]
