from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field

import fedaudio
from fedaudio_builtin.partitioners.groups import check_enough, group_clips


class Dirichlet(fedaudio.Partitioner):
    """Label skew: each class is shared among the clients in proportions drawn from Dirichlet(alpha).

    Clips of one class that were cut from the same recording stay together.
    """

    clients: int = Field(ge=1)
    """Number of clients."""
    alpha: float = Field(ge=1e-9, le=1e9)
    """Lower is more skewed. The paper uses 0.1 and 0.5."""
    min_size: int = Field(1, ge=1)
    """The fewest that a client holds: source recordings where clips have them, or else clips."""

    def assign(self, clips: Sequence[fedaudio.Clip], rng: Generator) -> list[int]:
        group_of_clip, class_of_group = group_clips(clips)
        check_enough(self.clients, self.min_size, groups=len(class_of_group), clips=len(clips))
        groups_by_class = [
            rng.permutation(np.flatnonzero(class_of_group == label)) for label in np.unique(class_of_group)
        ]
        log_shares = draw_log_shares(self.alpha, len(groups_by_class), self.clients, rng)
        owners = np.empty(len(class_of_group), dtype=np.int64)
        for groups, log_share in zip(groups_by_class, log_shares, strict=True):
            owners[groups] = deal(len(groups), np.exp(log_share), rng)
        top_up(owners, groups_by_class, log_shares, self.min_size, rng)
        return owners[group_of_clip].tolist()


def draw_log_shares(alpha: float, classes: int, clients: int, rng: Generator) -> np.ndarray:
    """[class, client]: the logarithm of one Dirichlet draw for each class.

    With a small alpha most shares underflow to zero, while their logarithms still rank a client's classes.
    A Gamma(alpha) variable is Gamma(alpha + 1) × Uniform ** (1 / alpha), and -log(Uniform) is exponential.
    """
    shape = (classes, clients)
    log_gamma = np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha
    return log_gamma - np.logaddexp.reduce(log_gamma, axis=1, keepdims=True)


def deal(count: int, shares: np.ndarray, rng: Generator) -> np.ndarray:
    """An owner for each of `count` items. A client gets its share of them, rounded up or down."""
    # The random offset keeps rounding from favouring the same clients in every class.
    points = (np.arange(count) + rng.random()) / count
    return np.searchsorted(shares.cumsum()[:-1], points, side="right")


def top_up(
    owners: np.ndarray,
    groups_by_class: Sequence[np.ndarray],
    log_shares: np.ndarray,
    min_size: int,
    rng: Generator,
) -> None:
    """Change `owners` so that every client has `min_size` groups, moving as few as possible.

    To keep the skew, a client takes from the class it holds most of, or else the one it drew most of.
    """
    clients = log_shares.shape[1]
    held = np.array([np.bincount(owners[groups], minlength=clients) for groups in groups_by_class])
    sizes = held.sum(axis=0)
    # In random order, so that a donor loses its classes in proportion.
    offers_by_class = [rng.permutation(groups).tolist() for groups in groups_by_class]
    for client in rng.permutation(np.flatnonzero(sizes < min_size)):
        for label in np.lexsort((-log_shares[:, client], -held[:, client])):
            offers = offers_by_class[label]
            while offers and sizes[client] < min_size:
                # An owner with nothing to spare never gains a surplus, so each group is tried only once.
                group = offers.pop()
                if sizes[owners[group]] > min_size:
                    sizes[owners[group]] -= 1
                    sizes[client] += 1
                    owners[group] = client
            if sizes[client] == min_size:
                break
