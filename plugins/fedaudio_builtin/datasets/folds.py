"""Folds for a corpus that comes with none."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence

from fedaudio import Clip


def link(columns: Iterable[Sequence[Hashable]], count: int) -> list[int]:
    """A group for each of `count` clips. Two that share a value in any column are in one, and so on."""
    leader = list(range(count))

    def lead(clip: int) -> int:
        while leader[clip] != clip:
            leader[clip] = leader[leader[clip]]
            clip = leader[clip]
        return clip

    for values in columns:
        first: dict[Hashable, int] = {}
        for clip, value in enumerate(values):
            if value and (other := first.setdefault(value, clip)) != clip:
                leader[lead(clip)] = lead(other)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(lead(clip), len(numbers)) for clip in range(count)]


def stratified(clips: Sequence[Clip], groups: Sequence[int], count: int) -> list[int]:
    """Each clip's fold, from 1 to `count`. No group is split, and with enough of them no fold is empty.

    Largest first, each group goes where it adds least to the sum of the folds' squared class shares.
    """
    classes_of: dict[int, dict[int, int]] = {}
    lots: dict[int, bytes] = {}
    totals: dict[int, int] = {}
    for clip, group in zip(clips, groups, strict=True):
        if group not in lots:
            # Names often follow sex, site or date, so equals are not dealt in the order of their names.
            lots[group] = hashlib.sha256(clip.id.encode(errors="surrogateescape")).digest()
            classes_of[group] = {}
        classes_of[group][clip.label] = classes_of[group].get(clip.label, 0) + 1
        totals[clip.label] = totals.get(clip.label, 0) + 1

    weight = {label: 2**60 // total**2 for label, total in totals.items()}  # Integers tie alike everywhere.
    held = {label: [0] * count for label in totals}
    sizes = [0] * count
    fold_of = {}
    for group in sorted(lots, key=lambda group: (-sum(classes_of[group].values()), lots[group])):
        costs = [0] * count
        for label, size in classes_of[group].items():
            unit = size * weight[label]
            costs = [cost + unit * there for cost, there in zip(costs, held[label], strict=True)]
        _, _, fold = min(zip(costs, sizes, range(count), strict=True))
        for label, size in classes_of[group].items():
            held[label][fold] += size
            sizes[fold] += size
        fold_of[group] = fold + 1
    return [fold_of[group] for group in groups]
