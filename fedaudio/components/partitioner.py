from abc import abstractmethod
from collections.abc import Hashable, Sequence

from numpy.random import Generator

from fedaudio.components.base import Component
from fedaudio.components.corpus import Clip


class Partitioner(Component):
    """Deals the training clips out to clients."""

    @abstractmethod
    def assign(self, clips: Sequence[Clip], rng: Generator) -> Sequence[Hashable]:
        """A client's name or number for each clip. Raise UserError if the clips cannot be dealt so."""
