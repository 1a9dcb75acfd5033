"""What is amiss in a split, though it can be run."""

import itertools
from collections.abc import Iterator, Sequence

from fedaudio.components.corpus import Clip
from fedaudio.data.split import Split

_SIDE_NAMES = {"train": "training", "validation": "validation", "test": "test"}
_MOST_NAMED = 5


def findings(splits: Sequence[Split]) -> list[str]:
    """A sentence for each, in all of these splits' folds."""
    corpus = splits[0].corpus
    present = {clip.label for clip in corpus.clips}
    found = []
    if absent := [name for label, name in enumerate(corpus.classes) if label not in present]:
        found.append(f"The corpus has no clip of {_counted(absent, 'class', 'classes')}.")
    for fold, split in {split.fold: split for split in splits}.items():
        sides = {name: split.clips(side) for side, name in _SIDE_NAMES.items() if side in split.sides}
        found += [f"Fold {fold}: {sentence}." for sentence in _shared(sides)]
        for name, clips in sides.items():
            if missing := [corpus.classes[label] for label in sorted(present - {c.label for c in clips})]:
                found.append(f"Fold {fold}: the {name} side lacks {_counted(missing, 'class', 'classes')}.")
    if splits[0].experiment.general.normalise == "speaker":
        found += _erased(corpus.clips)
    return found


def _shared(sides: dict[str, list[Clip]]) -> Iterator[str]:
    for kind in ("speaker", "source"):
        values = {name: {getattr(clip, kind) for clip in clips} - {None} for name, clips in sides.items()}
        for one, other in itertools.combinations(values, 2):
            if both := sorted(map(str, values[one] & values[other])):
                yield f"the {one} and {other} sides share {_counted(both, kind, f'{kind}s')}"


def _erased(clips: Sequence[Clip]) -> Iterator[str]:
    labels: dict[str | None, set[int]] = {}
    for clip in clips:
        labels.setdefault(clip.speaker, set()).add(clip.label)
    share = sum(len(labels[clip.speaker]) == 1 for clip in clips) / len(clips)
    if share > 0.5:
        yield (
            f"{share:.0%} of the clips are by speakers who have a single label. For those, "
            'normalise = "speaker" erases what is to be learnt.'
        )


def _counted(names: Sequence[str], one: str, many: str) -> str:
    listed = ", ".join([*names[:_MOST_NAMED], "..."] if len(names) > _MOST_NAMED else names)
    return f"{len(names):,} {one if len(names) == 1 else many} ({listed})"
