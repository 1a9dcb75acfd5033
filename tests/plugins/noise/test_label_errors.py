import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from pydantic import ValidationError
from sklearn.metrics import confusion_matrix

import fedaudio
from fedaudio_builtin.noise.label_errors import LabelErrors


def measured_matrix(noise, classes, seed=0, per_class=5000):
    labels = np.repeat(np.arange(classes), per_class)
    return confusion_matrix(
        labels, noise.corrupt_labels(labels, classes, default_rng(seed)), normalize="true"
    )


@pytest.mark.parametrize(
    ("classes", "sparsity", "zeros"),
    [
        (2, 0, 0),
        (3, 0.25, 2),
        (4, 0, 0),
        (4, 0.375, 5),
        (4, 0.4, 5),
        (4, 2 / 3, 8),
        (10, 0.35, 32),
        (35, 0.4, 476),
    ],
)
def test_labels_follow_the_transition_matrix(classes, sparsity, zeros):
    noise = LabelErrors(ratio=0.3, sparsity=sparsity)
    matrix = measured_matrix(noise, classes)
    np.testing.assert_allclose(matrix.diagonal(), 0.7, atol=0.025)
    assert (matrix == 0).sum() == zeros
    assert noise.describe(classes) == {"sparsity": zeros / (classes**2 - classes)}
    for row in matrix[~np.eye(classes, dtype=bool)].reshape(classes, -1):
        np.testing.assert_allclose(row[row > 0], 0.3 / np.count_nonzero(row), atol=0.025)


def test_zeros_fall_evenly_over_clients():
    noise = LabelErrors(ratio=1, sparsity=0.4)
    is_zero = np.mean([measured_matrix(noise, 4, seed, per_class=50) == 0 for seed in range(400)], axis=0)
    np.testing.assert_allclose(is_zero[~np.eye(4, dtype=bool)], 5 / 12, atol=0.08)


def test_many_small_clients_get_the_ratio_quickly():
    noise = LabelErrors(ratio=0.2, sparsity=0.4)
    clients = default_rng(0).integers(35, size=(2112, 40))
    start = time.process_time()
    noisy = [noise.corrupt_labels(labels, 35, default_rng([1, i])) for i, labels in enumerate(clients)]
    assert time.process_time() - start < 3
    errors = (noisy != clients).sum(axis=1)
    # Independent draws make each client's count binomial.
    assert errors.mean() == pytest.approx(40 * 0.2, abs=0.2)
    assert errors.var() == pytest.approx(40 * 0.2 * 0.8, rel=0.1)


@given(st.integers(2, 40), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1), st.integers(0, 2**32))
def test_a_higher_ratio_keeps_the_errors_of_a_lower_one(classes, first, second, share_of_cap, seed):
    sparsity = share_of_cap * (classes - 2) / (classes - 1)
    labels = default_rng(0).integers(classes, size=200)
    low, high, full = (
        LabelErrors(ratio=ratio, sparsity=sparsity).corrupt_labels(labels, classes, default_rng(seed))
        for ratio in sorted([first, second, 1])
    )
    assert (high == low)[low != labels].all()
    assert (full != labels).all()
    assert set(full) <= set(range(classes))


@pytest.mark.parametrize("options", [{"ratio": 0.5, "sparsity": 1}, {"ratio": 0, "sparsity": 0.9}])
def test_no_errors(options):
    labels = np.arange(100) % 2
    assert (LabelErrors(**options).corrupt_labels(labels, 2, default_rng(0)) == labels).all()
    assert LabelErrors(**options).describe(2) == {"sparsity": 1}


@pytest.mark.parametrize("classes", [*range(2, 51), 527, 1251])
def test_the_largest_sparsity_is_given_and_accepted(classes):
    with pytest.raises(fedaudio.UserError, match="largest possible") as raised:
        LabelErrors(ratio=0.1, sparsity=0.9999).describe(classes)
    printed = float(str(raised.value).split()[-1].rstrip("."))
    cap = (classes - 2) / (classes - 1)
    for sparsity in (printed, cap):
        assert LabelErrors(ratio=0.1, sparsity=sparsity).describe(classes) == {"sparsity": pytest.approx(cap)}


@pytest.mark.parametrize(
    ("classes", "sparsity", "message"), [(2, 0.4, r"is 0\.$"), (4, 0.7, r"is 0\.67\.$"), (1, 0, "2 classes")]
)
def test_too_few_classes(classes, sparsity, message):
    with pytest.raises(fedaudio.UserError, match=message):
        LabelErrors(ratio=0.1, sparsity=sparsity).describe(classes)


@pytest.mark.parametrize("size", [0, 50])
def test_the_result_is_a_copy_of_the_same_type(size):
    labels = np.zeros(size, dtype=np.int32)
    noisy = LabelErrors(ratio=0.5).corrupt_labels(labels, 4, default_rng(0))
    assert (noisy.shape, noisy.dtype) == (labels.shape, labels.dtype)
    assert not labels.any()


@pytest.mark.parametrize("options", [{}, {"ratio": -0.1}, {"ratio": 20}, {"ratio": 0.1, "sparsity": 1.1}])
def test_options_out_of_range(options):
    with pytest.raises(ValidationError):
        LabelErrors(**options)
