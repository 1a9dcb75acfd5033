import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import ndtr
from torch import nn

import fedaudio
from fedaudio import UserError
from fedaudio.components.context import within
from fedaudio.experiment.table import load_table
from fedaudio_builtin.aggregators import PrivateMean
from fedaudio_builtin.algorithms import FedProx
from tests.support import Pooled, algorithm_of, change_after, model_of, random_data, running

dp = pytest.importorskip("dp_accounting")

PRIVATE = {"aggregator.name": "private_mean"}


def aggregate(updates, cohort=4, **options):
    """With the same noise every time, and with weights that it must ignore."""
    updates = torch.as_tensor(updates, dtype=torch.float32)
    with within(fedaudio.RoundContext(0, 1, 1, population=cohort, cohort_size=cohort)):
        return PrivateMean(**options).aggregate(updates, torch.eye(len(updates))[0], np.random.default_rng(0))


@pytest.mark.parametrize("cohort", [2, 5])
def test_updates_are_clipped_and_weigh_the_same_whoever_drops_out(cohort):
    signal = aggregate([[3, 4], [0.1, 0]], cohort, clip=2.0) - aggregate(torch.zeros(2, 2), cohort, clip=2.0)
    torch.testing.assert_close(signal, torch.tensor([1.2 + 0.1, 1.6]) / cohort)


def test_the_noise_is_the_multiplier_times_the_sensitivity():
    noise = aggregate(torch.zeros(3, 100_000), clip=0.5, noise_multiplier=3.0)
    assert noise.std() == pytest.approx(3.0 * 2 * 0.5 / 4, rel=0.01)
    assert noise.mean().abs() < 0.01


@given(st.lists(st.floats(width=32), min_size=4, max_size=4))
def test_replacing_a_client_moves_it_by_at_most_the_sensitivity(values):
    one, other = (aggregate([own, [5, 5]], clip=0.5) for own in (values[:2], values[2:]))
    assert (one - other).norm() <= 2 * 0.5 / 4 + 1e-6


def test_epsilon_is_the_accountants_for_the_way_that_clients_are_drawn():
    settings = PRIVATE | {"aggregator.noise_multiplier": 2.0, "federation.clients_per_round": 2}
    with running(settings, random_data((3,) * 10)) as orchestrator:
        lines = [orchestrator.run_round(number) for number in (1, 2, 3)]
    accountant = dp.rdp.RdpAccountant(neighboring_relation=dp.NeighboringRelation.REPLACE_ONE)
    accountant.compose(dp.SampledWithoutReplacementDpEvent(10, 2, dp.GaussianDpEvent(2.0)), 3)
    assert lines[2]["privacy/epsilon"] == pytest.approx(accountant.get_epsilon(1e-5))
    assert lines[0]["privacy/epsilon"] < lines[1]["privacy/epsilon"] < lines[2]["privacy/epsilon"]
    assert lines[2]["privacy/delta"] == 1e-5


def test_epsilon_with_every_client_lies_just_above_the_gaussian_mechanisms_exact_one():
    mu = 25**0.5 / 10  # 25 rounds compose into one Gaussian, whose δ(ε) has a closed form.
    exact = brentq(lambda e: ndtr(mu / 2 - e / mu) - np.exp(e) * ndtr(-mu / 2 - e / mu) - 1e-5, 0, 10)
    assert exact < PrivateMean(noise_multiplier=10.0).epsilon(8, 8, 25) < 1.15 * exact


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"algorithm.name": "scaffold"}, "control variates"),
        ({"algorithm.name": "feddyn"}, "server state"),
        ({"algorithm.name": "fednova"}, "step counts"),
        ({"algorithm.name": "moon"}, "keep models"),
        ({"algorithm.name": "fedcorr"}, "single clients"),
        ({"algorithm.name": "centralized"}, "pools"),
        ({"model.name": "bc_resnet"}, "BatchNorm"),
        ({"normalise": "speaker", "partitioner": {"name": "iid", "clients": 5}}, "others' features"),
    ],
)
def test_what_voids_the_guarantee_is_refused_before_any_work(settings, reason):
    with pytest.raises(UserError, match=reason):
        load_table({}, PRIVATE | settings)


@pytest.mark.parametrize(
    "name", ["fedavg", "fedavgm", "fedopt", "fedyogi", "fedadagrad", "fedprox", "fedsam"]
)
def test_what_keeps_it_is_accepted(name):
    assert load_table({}, PRIVATE | {"algorithm.name": name, "normalise": "speaker"}).cells


def test_a_new_round_does_not_inherit_its_parents_promise(register):
    class Mine(FedProx):
        def round(self, federation):
            federation.weights = federation.train([0]).trained(0)

    register(algorithms={"mine": Mine})
    with pytest.raises(UserError, match=r"beside mine: .*voids_privacy = None"):
        load_table({}, PRIVATE | {"algorithm.name": "mine"})


def test_without_the_accountant_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    with pytest.raises(UserError, match=r"fedaudio\[privacy\]"):
        load_table({}, PRIVATE)


def test_a_second_release_in_a_round_is_refused():
    twice = algorithm_of(lambda federation: [federation.aggregate(federation.train([0])) for _ in range(2)])
    with pytest.raises(UserError, match="one cohort of 6 a round"):
        change_after(1, PRIVATE, algorithm=twice)


def test_buffers_that_the_early_check_missed_are_refused_in_the_first_round():
    model = model_of(lambda width, classes: Pooled(nn.BatchNorm1d(width), nn.Linear(width, classes)))
    with pytest.raises(UserError, match="BatchNorm"):
        change_after(1, PRIVATE, random_data((4, 4)), model=model)
