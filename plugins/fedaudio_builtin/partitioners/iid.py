from collections.abc import Sequence

from numpy.random import Generator
from pydantic import Field

import fedaudio


class Iid(fedaudio.Partitioner):
    """Clips dealt at random, to clients whose sizes differ by at most one."""

    clients: int = Field(ge=1)
    """Number of clients."""

    def assign(self, clips: Sequence[fedaudio.Clip], rng: Generator) -> list[int]:
        if self.clients > len(clips):
            raise fedaudio.UserError(
                f"{len(clips):,} training clips are too few for {self.clients:,} clients. "
                f"Lower partitioner.clients to {len(clips)} or fewer."
            )
        return (rng.permutation(len(clips)) % self.clients).tolist()
