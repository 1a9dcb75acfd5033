"""Clips of one class that were cut from the same recording go to the same client."""

from collections.abc import Hashable, Sequence

import numpy as np

import fedaudio


def group_clips(clips: Sequence[fedaudio.Clip]) -> tuple[list[int], np.ndarray]:
    """The group of each clip, and the class of each group."""
    numbers: dict[tuple[Hashable, int], int] = {}
    group_of_clip = [
        numbers.setdefault((clip.source or position, clip.label), len(numbers))
        for position, clip in enumerate(clips)
    ]
    return group_of_clip, np.array([label for _, label in numbers])


def unit(groups: int, clips: int) -> str:
    """What messages call the groups."""
    return "clips" if groups == clips else "source recordings"


def check_enough(clients: int, min_size: int, groups: int, clips: int) -> None:
    needed = clients * min_size
    if needed <= groups:
        return
    limits = {"clients": groups // min_size, "min_size": groups // clients}
    ways_on = [f"partitioner.{option} to {limit}" for option, limit in limits.items() if limit]
    raise fedaudio.UserError(
        f"{clients:,} clients with at least {min_size:,} each need {needed:,} {unit(groups, clips)}, and the "
        f"training set has {groups:,}. "
        f"Lower {' or '.join(ways_on) or 'both partitioner.clients and partitioner.min_size'}."
    )
