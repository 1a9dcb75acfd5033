from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedaudio.engines.cohort.plan import Padding, bucket, plan
from fedaudio.training.job import LocalJob, schedule


class Lengths:
    lengths = np.random.default_rng(0).integers(1, 12, 30)


def job_of(size, batch_size, epochs, seed):
    settings = SimpleNamespace(batch_size=batch_size, epochs=epochs)
    return LocalJob(Lengths, np.arange(size)[::-1], np.zeros(size, int), settings, seed, None)


jobs = st.builds(job_of, st.integers(1, 30), st.integers(1, 9), st.integers(1, 3), st.integers(0, 2**63 - 1))


@given(st.lists(jobs, min_size=1, max_size=12), st.builds(Padding, st.booleans(), st.booleans()))
def test_each_client_gets_the_batches_that_it_would_have_alone_in_their_order(cohort, padding):
    steps, got, line, cell = plan(cohort, padding), defaultdict(list), 0, 0
    for shape in steps.shapes:
        owners = steps.lines[line : line + shape.clients, 0]
        assert len(set(owners[owners >= 0])) == (owners >= 0).sum() > 0
        for owner in owners:
            cells, weights = steps.cells[cell : cell + shape.rows], steps.weights[cell : cell + shape.rows]
            assert weights.sum() == pytest.approx(float(owner >= 0))
            assert cells[:, 0].max() <= shape.frames
            assert padding.frames or cells[:, 0].max() == shape.frames
            assert padding.rows or owner < 0 or weights.all()
            got[owner].append(cells[weights > 0, 2].tolist())
            line, cell = line + 1, cell + shape.rows
    for number, job in enumerate(cohort):
        order, alone = schedule([job])
        assert got[number] == [job.ids[rows].tolist() for rows in np.split(order, alone.first[1:])]


def test_a_round_takes_as_many_steps_as_its_longest_client_and_finished_ones_drop_out():
    steps = plan([job_of(size, 4, 1, size) for size in (3, 12, 5)], Padding(rows=True, frames=True))
    assert [shape.clients for shape in steps.shapes] == [3, 2, 1]


def test_buckets_are_few_and_waste_under_a_quarter():
    sizes = np.arange(1, 513)
    assert bucket(np.array([1, 7, 9, 17, 106])).tolist() == [1, 7, 10, 20, 112]
    assert ((sizes <= bucket(sizes)) & (bucket(sizes) < 1.25 * sizes)).all()
    assert len(set(bucket(sizes))) == 32
