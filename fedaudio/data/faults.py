"""What goes wrong between the clients and the server: absences, and faulty updates."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fedaudio.components.context import current_round
from fedaudio.components.noise import Noise
from fedaudio.errors import UserError
from fedaudio.randomness import keyed_rng, keyed_seed, seed_torch


@dataclass(frozen=True, eq=False)
class Faults:
    """It has no state, so a resumed run meets the same faults."""

    noise: Mapping[str, Noise] = field(default_factory=dict)
    levels: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Under the same names, each client's level, or NaN if it is spared."""

    @property
    def has_absences(self) -> bool:
        return any(model.overrides("drops_out") for model in self.noise.values())

    def present(self, clients: Sequence[int]) -> list[int]:
        """Those that do not drop out of this round, however often it is asked."""
        context = current_round.get()
        absent = {
            row
            for name, row, model in self._meeting(clients, "drops_out")
            if model.drops_out(context.rng("drops out", name, clients[row]))
        }
        return [client for row, client in enumerate(clients) if row not in absent]

    def sent(self, clients: Sequence[int], deltas: Tensor, seed: int) -> Tensor:
        """What the server receives for these updates, [clients, parameters]. They are left as they are."""
        received = deltas
        for name, row, model in self._meeting(clients, "corrupt_update"):
            if received is deltas:
                received = deltas.clone()
            key = seed, "update", name, clients[row]
            seed_torch(keyed_seed(*key))  # For plugins that draw with torch.
            update = model.corrupt_update(received[row].clone(), keyed_rng(*key))
            if getattr(update, "shape", None) != deltas.shape[1:]:
                raise UserError(f"{type(model).__name__} must give one update, [parameters].")
            received[row] = torch.as_tensor(update)
        return received

    def _meeting(self, clients: Sequence[int], method: str) -> Iterator[tuple[str, int, Noise]]:
        """Each model that has this method, at the level of each row's client that it reaches."""
        for name, model in self.noise.items():
            if model.overrides(method):
                levels = self.levels[name]
                for row, client in enumerate(clients):
                    # An algorithm may add clients of its own making, such as a pool on the server.
                    if client < len(levels) and not math.isnan(levels[client]):
                        yield name, row, model.at(levels[client])
