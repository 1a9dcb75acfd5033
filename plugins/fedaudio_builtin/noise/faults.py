from typing import Annotated, Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor

import fedaudio


class FaultyClients(fedaudio.Noise):
    """A `share` of the clients train as usual, and then send a scaled, sign-flipped or random update."""

    scale: Annotated[float, Field(ge=0, le=1e9, title="Scale of faulty updates"), fedaudio.PerClient] = 1.0
    """The length of what is sent, as a multiple of the true update's. Also a range, or shares of clients."""
    sends: Literal["scaled", "flipped", "random"] = "flipped"
    """Its direction: the true one, the opposite one, or one drawn afresh each time."""

    def corrupt_update(self, update: Tensor, rng: Generator) -> Tensor:
        if self.sends == "random":
            direction = torch.from_numpy(rng.standard_normal(len(update), np.float32)).to(update)
            return direction * (self.scale * update.norm() / direction.norm())
        return update * (-self.scale if self.sends == "flipped" else self.scale)


class DropOuts(fedaudio.Noise):
    """Clients that are chosen for a round and send nothing. Nobody takes their place."""

    chance: Annotated[float, Field(ge=0, le=1, title="Chance of missing a round"), fedaudio.PerClient]
    """The chance that a client misses a round. Also a range, "0 to 0.5", or shares, "30% at 0.9"."""

    def drops_out(self, rng: Generator) -> bool:
        return rng.random() < self.chance
