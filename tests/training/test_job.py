import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import fedaudio
from fedaudio.randomness import keyed_seed
from fedaudio.training.job import LocalJob, schedule


def job_of(size, seed, **settings):
    return LocalJob(None, np.arange(size), None, fedaudio.ClientSettings(**settings), seed, None)


@given(st.integers(1, 99), st.integers(1, 20), st.integers(1, 4))
def test_each_epoch_has_every_example_once_in_full_batches_but_the_last(size, batch_size, epochs):
    job = job_of(size, keyed_seed(size), batch_size=batch_size, epochs=epochs)
    order, steps = schedule([job])
    assert (np.sort(order.reshape(epochs, size)) == np.arange(size)).all()
    rows = [len(range(size)[start : start + batch_size]) for start in range(0, size, batch_size)]
    assert steps.rows.tolist() == rows * epochs
    assert steps.number.tolist() == list(range(job.steps))


def test_every_pair_of_two_epochs_orders_is_equally_likely():
    order, _ = schedule([job_of(3, keyed_seed(seed), epochs=2) for seed in range(7200)])
    counts = np.unique(order.reshape(-1, 6) % 3, axis=0, return_counts=True)[1]
    assert len(counts) == 36
    assert chisquare(counts).pvalue > 0.01
