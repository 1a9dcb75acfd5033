"""Who holds which training clips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedaudio.components.corpus import Clip
from fedaudio.components.partitioner import Partitioner
from fedaudio.errors import UserError
from fedaudio.randomness import keyed_rng


class Clients(NamedTuple):
    names: list[str]
    owners: np.ndarray
    """Each clip's client, numbered from 0 in the order of the names."""


def assign_clients(partitioner: Partitioner, clips: Sequence[Clip], seed: int, fold: int) -> Clients:
    names = partitioner.assign(clips, keyed_rng(seed, "partition", fold))
    if len(names) != len(clips):
        raise UserError(f"{type(partitioner).__name__} named {len(names)} clients for {len(clips)} clips.")
    numbers = {name: number for number, name in enumerate(sorted(set(names), key=str))}
    return Clients([str(name) for name in numbers], np.array([numbers[name] for name in names]))


def stand_ins(clips: Sequence[Clip]) -> np.ndarray:
    """Owners for clips that no client holds: each speaker, or failing that each clip, counts as a client."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(clip.speaker or i, len(numbers)) for i, clip in enumerate(clips)])


def members(owners: np.ndarray) -> list[np.ndarray]:
    """For each client, the positions that it owns."""
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
