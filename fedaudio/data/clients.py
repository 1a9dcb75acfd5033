"""Who holds which training clips, and the labels that they are given."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedaudio.components.corpus import Clip
from fedaudio.components.noise import Noise
from fedaudio.components.partitioner import Partitioner
from fedaudio.errors import UserError
from fedaudio.randomness import keyed_rng


def assign_clients(partitioner: Partitioner, clips: Sequence[Clip], seed: int, fold: int) -> np.ndarray:
    """Each clip's client, numbered from 0 in the order of the clients' names."""
    names = partitioner.assign(clips, keyed_rng(seed, "partition", fold))
    if len(names) != len(clips):
        raise UserError(f"{type(partitioner).__name__} named {len(names)} clients for {len(clips)} clips.")
    numbers = {name: number for number, name in enumerate(sorted(set(names), key=str))}
    return np.array([numbers[name] for name in names])


def members(owners: np.ndarray) -> list[np.ndarray]:
    """For each client, the positions that it owns."""
    return np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])


def corrupt_labels(
    labels: np.ndarray, owners: np.ndarray, noise: Mapping[str, Noise], classes: int, seed: int, fold: int
) -> np.ndarray:
    given = labels.copy()
    for name, model in noise.items():
        for client, own in enumerate(members(owners)):
            rng = keyed_rng(seed, "label noise", name, fold, client)
            noisy = np.asarray(model.corrupt_labels(given[own], classes, rng))
            if (
                noisy.shape != own.shape
                or noisy.dtype.kind not in "iu"
                or not 0 <= noisy.min() <= noisy.max() < classes
            ):
                raise UserError(
                    f"{type(model).__name__} must give an integer below {classes} for each label."
                )
            given[own] = noisy
    return given
