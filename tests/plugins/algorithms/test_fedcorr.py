from dataclasses import replace

import numpy as np
import pytest

from fedaudio_builtin.algorithms.fedcorr import in_upper_group, intrinsic_dimension
from tests.separable import LINEAR, separable_data
from tests.support import running

NOISY = [1, 4, 5, 8]


@pytest.fixture(scope="module")
def run():
    """Ten clients, four with 60% of their labels wrong, in cohorts of five."""
    clean, rng = separable_data(10, 60, classes=6), np.random.default_rng(1)
    given = clean.labels.copy()
    for client in NOISY:
        ids = clean.clients[client][:36]
        given[ids] = (given[ids] + rng.integers(1, 6, len(ids))) % 6
    settings = {
        "algorithm": {"name": "fedcorr", "passes": 3},
        "client.epochs": 3,
        "federation": {"rounds": 14, "clients_per_round": 5, "eval_every": 14},
    }
    calls, lines, levels = [], [], []
    with running(settings, replace(clean, labels=given), model=LINEAR) as orchestrator:
        federation, train = orchestrator.federation, orchestrator.federation.train
        federation.train = lambda clients, **given: calls.append((clients, given)) or train(clients, **given)
        for number in range(1, 15):
            lines.append(orchestrator.run_round(number))
            levels.append(federation.state["levels"])
    return clean.labels, given, federation, calls, lines, levels


def test_it_finds_the_noisy_clients_and_how_noisy_they_are(run):
    after_one_pass = np.array(run[-1][1])
    assert np.flatnonzero(after_one_pass).tolist() == run[2].state["noisy"] == NOISY
    assert after_one_pass[NOISY].mean() == pytest.approx(0.6, abs=0.15)


def test_it_ends_with_fewer_wrong_labels_than_it_was_given(run):
    true, given, federation, _, lines, _ = run
    assert (given != true).sum() == 144
    assert (federation.labels != true).sum() < 15
    assert sum(line.get("fedcorr/relabelled", 0) for line in lines) >= (federation.labels != given).sum()


def test_its_three_stages(run):
    *_, calls, lines, levels = run
    for number in range(3):
        one_pass = calls[10 * number : 10 * number + 10]
        assert sorted(client for (client,), _ in one_pass) == list(range(10))
        known = levels[2 * number - 1] if number else [0] * 10
        assert all(given["pull"] == 2 * 5 * known[client] for (client,), given in one_pass)
    second, third = (
        {client for cohort, _ in part for client in cohort} for part in (calls[30:34], calls[34:])
    )
    assert all(levels[-1][client] <= 0.1 for client in second)
    assert third & set(NOISY)
    assert not any(given for _, given in calls[30:])
    assert [line["communication/updates"] for line in lines] == [5] * 14


def test_intrinsic_dimension_by_hand():
    # On a line at 0, 1 and 3, the points' two distances are (1, 3), (1, 2) and (2, 3).
    expected = np.mean(2 / np.log([3, 2, 1.5]))
    assert intrinsic_dimension(np.array([[0.0], [1], [3]]), 20) == pytest.approx(expected)


@pytest.mark.parametrize("dimension", [1, 3])
def test_intrinsic_dimension_of_a_subspace(dimension):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, dimension)) @ np.eye(8)[:dimension]
    assert intrinsic_dimension(points, 20) == pytest.approx(dimension, rel=0.2)


def test_too_little_to_estimate_from():
    assert intrinsic_dimension(np.eye(2), 20) is None
    assert intrinsic_dimension(np.ones((5, 2)), 20) is None
    assert not in_upper_group(np.ones(4)).any()
    assert in_upper_group(np.array([1.0, 9, 1.1, 8, 0.9])).tolist() == [False, True, False, True, False]
