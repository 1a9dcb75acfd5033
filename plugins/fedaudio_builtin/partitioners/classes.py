import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field

import fedaudio
from fedaudio_builtin.partitioners.groups import group_clips, unit


class FixedClasses(fedaudio.Partitioner):
    """Label skew: every client holds exactly `per_client` classes, and a class's holders share it equally.

    Clips of one class that were cut from the same recording stay together.
    """

    clients: int = Field(ge=1)
    """Number of clients."""
    per_client: int = Field(2, ge=1)
    """How many classes each client holds."""

    def assign(self, clips: Sequence[fedaudio.Clip], rng: Generator) -> list[int]:
        group_of_clip, class_of_group = group_clips(clips)
        labels, supply = np.unique(class_of_group, return_counts=True)
        self._check(supply, unit(len(class_of_group), len(clips)))
        holders = self._choose_holders(self._count_holders(supply, rng), rng)
        owners = np.empty(len(class_of_group), dtype=np.int64)
        for label, clients in zip(labels, holders, strict=True):
            groups = rng.permutation(np.flatnonzero(class_of_group == label))
            owners[groups] = np.resize(rng.permutation(clients), len(groups))
        return owners[group_of_clip].tolist()

    def _check(self, supply: np.ndarray, things: str) -> None:
        classes, places = len(supply), self.clients * self.per_client
        if self.per_client > classes:
            raise fedaudio.UserError(
                f"partitioner.per_client is {self.per_client}, but the training set has {classes} classes."
            )
        if places < classes:
            raise fedaudio.UserError(
                f"{self.clients} clients with {self.per_client} each cannot hold all {classes} classes. "
                f"Raise partitioner.clients to {math.ceil(classes / self.per_client)} or "
                f"partitioner.per_client to {math.ceil(classes / self.clients)}."
            )
        if places > supply.sum() or places > np.minimum(supply, self.clients).sum():
            # Without its j largest classes, each client still needs per_client - j of the others' groups.
            rest = np.sort(supply).cumsum()[::-1]
            most = min(rest[j] // (self.per_client - j) for j in range(self.per_client))
            raise fedaudio.UserError(
                f"There are too few {things} to give {self.clients:,} clients {self.per_client} classes "
                f"each. Lower partitioner.clients to {most}."
            )

    def _count_holders(self, supply: np.ndarray, rng: Generator) -> np.ndarray:
        """For each class, how many clients hold it: as evenly as the classes' sizes allow."""
        room = np.minimum(supply, self.clients)
        labels = np.repeat(np.arange(len(room)), room)
        turns = np.concatenate([np.arange(size) for size in room])
        taken = np.lexsort((rng.random(len(labels)), turns))[: self.clients * self.per_client]
        return np.bincount(labels[taken])

    def _choose_holders(self, counts: np.ndarray, rng: Generator) -> list[list[int]]:
        """Each client takes the classes with the most places left, which never runs into a dead end."""
        left = counts.copy()
        holders: list[list[int]] = [[] for _ in counts]
        for client in range(self.clients):
            for label in np.lexsort((rng.random(len(left)), -left))[: self.per_client]:
                holders[label].append(client)
                left[label] -= 1
        return holders
