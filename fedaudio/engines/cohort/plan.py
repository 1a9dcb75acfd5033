"""Arranges the steps of many clients into a few batched ones, of a few shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedaudio.data.examples import Examples
from fedaudio.training.job import LocalJob, counting, schedule, starts, step_key


class Padding(NamedTuple):
    """What the model is known to ignore. Where it is not, only batches of one shape go together."""

    rows: bool
    """Filler rows, of weight zero."""
    frames: bool
    """Frames past the longest clip of the client's own batch."""


class Shape(NamedTuple):
    clients: int
    rows: int
    frames: int


class Plan(NamedTuple):
    """Each batched step takes the next `clients` lines and the next `clients × rows` cells."""

    shapes: list[Shape]
    lines: np.ndarray
    """The job, or -1 for filler; the dropout key; the step's number; its real rows."""
    cells: np.ndarray
    """The example's length, label and id."""
    weights: np.ndarray
    sets: list[Examples]
    set_of_cell: np.ndarray


def bucket(sizes: np.ndarray | int) -> np.ndarray:
    """Rounds up to one of four sizes an octave: 1 to 8, 10, 12, 14, 16, 20..."""
    unit = 2 ** np.maximum(np.frexp(sizes)[1].astype(np.int64) - 3, 0)
    return -(-sizes // unit) * unit


def plan(jobs: Sequence[LocalJob], padding: Padding) -> Plan:
    order, steps = schedule(jobs)
    sets = list(dict.fromkeys(job.examples for job in jobs))
    ids, labels = np.concatenate([job.ids for job in jobs]), np.concatenate([job.labels for job in jobs])
    lengths = np.concatenate([job.examples.lengths[job.ids] for job in jobs])
    longest = np.maximum.reduceat(lengths[order], steps.first)
    seeds, batch_sizes, set_of_job, sizes = np.array(
        [(job.seed, job.settings.batch_size, sets.index(job.examples), len(job.ids)) for job in jobs]
    ).T

    # Steps with equal keys go together. Each client's keys rise, so its steps stay in order.
    keys = [steps.number]
    if not padding.rows:
        # An epoch's short last batches wait for each other, as that makes fewer shapes.
        short = steps.rows < batch_sizes[steps.job]
        keys = [steps.epoch, np.where(short, len(order), steps.number), steps.rows]
    if not padding.frames:
        keys.append(longest)
    by_key = np.lexsort(keys[::-1])
    first = np.flatnonzero(np.diff(np.stack(keys)[:, by_key], prepend=-1).any(axis=0))
    counts = np.diff(first, append=len(by_key))

    rows, frames = (np.maximum.reduceat(each[by_key], first) for each in (steps.rows, longest))
    if padding.rows:
        rows[:] = min(batch_sizes.max(), bucket(rows.max()))
    if padding.frames:
        frames = np.minimum(bucket(frames), max(examples.lengths.max() for examples in sets))
    clients = bucket(counts)

    # Filler repeats real examples, so that it is valid input to any model.
    group, place = counting(clients)
    step, real_line = by_key[first[group] + np.minimum(place, counts[group] - 1)], place < counts[group]
    job, real_rows = steps.job[step], steps.rows[step]
    line, row = counting(rows[group])
    example = order[steps.first[step][line] + np.minimum(row, real_rows[line] - 1)]
    weights = (real_line[line] & (row < real_rows[line])) / real_rows[line]
    importance = np.ones(len(ids))
    for each, start in zip(jobs, starts(sizes).tolist(), strict=True):
        if each.importance is not None:
            importance[start : start + len(each.ids)] = each.importance

    number = steps.number[step]
    return Plan(
        list(map(Shape, clients.tolist(), rows.tolist(), frames.tolist())),
        np.column_stack([np.where(real_line, job, -1), step_key(seeds[job], number), number, real_rows]),
        np.column_stack([lengths[example], labels[example], ids[example]]),
        (weights * importance[example]).astype(np.float32),
        sets,
        set_of_job[job][line],
    )
