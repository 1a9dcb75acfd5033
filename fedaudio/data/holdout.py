"""Takes validation clips out of a fold's training side."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fedaudio.components.corpus import Corpus
from fedaudio.errors import UserError, suggest
from fedaudio.experiment.schema import ValidationSettings
from fedaudio.randomness import keyed_rng


class Holdout(NamedTuple):
    """Positions in the corpus's list of clips."""

    train: np.ndarray
    validation: np.ndarray
    by: str | None
    """What was held out whole: "speaker", "source", "group" or "clip"; "corpus" if it has its own split."""


def hold_out(corpus: Corpus, fold: int, settings: ValidationSettings) -> Holdout:
    """The same for every seed, so that all settings are compared on the same clips."""
    given = corpus.folds[fold]
    train, supplied = np.asarray(given.train, np.int64), np.asarray(given.validation, np.int64)
    if len(supplied) or not settings.share:
        return Holdout(train, supplied, "corpus" if len(supplied) else None)
    groups, by = _groups(corpus, train, settings.group_by)
    labels = [corpus.clips[i].label for i in given.train]
    chosen = choose_groups(groups.tolist(), labels, settings.share, keyed_rng("validation", fold))
    if not chosen:
        raise UserError(
            f"validation.share cannot be met in fold {fold}: whichever {by} were held out, "
            "some class would have no clip left to train on."
        )
    held = np.isin(groups, chosen)
    return Holdout(train[~held], train[held], by)


def choose_groups(
    groups: Sequence[int], labels: Sequence[int], share: float, rng: np.random.Generator
) -> list[int]:
    """In random order, each group is taken if that brings the classes nearer to `share` of their clips.

    No class loses its last clip. If every group is too large, the one that fits best is taken.
    """
    totals, held = Counter(labels), Counter[int]()
    contents: dict[int, dict[int, int]] = {}
    for (group, label), count in Counter(zip(groups, labels, strict=True)).items():
        contents.setdefault(group, {})[label] = count
    chosen, passed = [], {}
    for group in rng.permutation(sorted(contents)).tolist():
        counts = contents[group].items()
        if all(held[label] + count < totals[label] for label, count in counts):
            # The change in the sum over classes of (held - wanted)² / total.
            change = sum(n * (2 * (held[c] - share * totals[c]) + n) / totals[c] for c, n in counts)
            if change < 0:
                chosen.append(group)
                held.update(contents[group])
            else:
                passed[group] = change
    return chosen or sorted(passed, key=passed.__getitem__)[:1]


def _groups(corpus: Corpus, positions: np.ndarray, columns: Sequence[str]) -> tuple[np.ndarray, str]:
    """A number for each clip, shared by those with a speaker, source, group or column's value in common."""
    metadata = [corpus.clips[i].metadata() for i in positions]
    known = set().union(*metadata)
    names: list[str] = [name for name in ("speaker", "source") if name in known]
    for column in map(str.lower, columns):
        if column not in known:
            hint = suggest(column, known) if known else "It has none."
            raise UserError(f"validation.group_by: this corpus has no column {column}. {hint}")
        names.append(column)
    bonds: list[Sequence[Hashable]] = [[facts.get(name) for facts in metadata] for name in names]
    if corpus.groups is not None:
        bonds.append([corpus.groups[i] for i in positions])
    groups = _linked(bonds, len(positions))
    count = int(groups.max()) + 1
    alike = [name for name, values in zip(names, bonds, strict=False) if len(set(values)) == count]
    return groups, alike[0] if alike else "clip" if count == len(positions) else "group"


def _linked(bonds: Sequence[Sequence[Hashable]], count: int) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = [(0, 0)]
    for values in bonds:
        first: dict[Hashable, int] = {}
        edges += [(i, first.setdefault(value, i)) for i, value in enumerate(values) if value is not None]
    graph = coo_array((np.ones(len(edges)), np.array(edges).T), shape=(count, count))
    return connected_components(graph, directed=False)[1]
