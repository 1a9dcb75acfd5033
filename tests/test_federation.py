import gc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fedaudio
from fedaudio.components.context import current_round
from fedaudio.data.faults import Faults
from fedaudio.orchestrator import Diverged
from fedaudio.training.weights import flatten
from tests.quadratics import CENTRE, CURVATURE, LR, START, federation_of, path
from tests.support import Pooled, algorithm_of, change_after, model_of, random_data, relative_error, running

FULL_BATCH = {"client.batch_size": 1000, "client.lr": 0.5, "model.dropout": 0}


def pooled_gradient(parameters=None):
    """The gradient and the mean loss over all of the training data, by plain autograd."""
    with running(FULL_BATCH) as orchestrator:
        module, data = orchestrator.engine.module, orchestrator.data
    if parameters is not None:
        nn.utils.vector_to_parameters(parameters.float(), module.parameters())
    features, lengths, labels, *_ = data.train.batch(np.arange(len(data.train)), data.labels)
    loss = F.cross_entropy(module(features, lengths), labels)
    return flatten(torch.autograd.grad(loss, list(module.parameters())), torch.float64), loss.item()


def initial_parameters():
    with running(FULL_BATCH) as orchestrator:
        return orchestrator.federation.weights.parameters.double()


@pytest.mark.parametrize("engine", ["reference", "processes"])
def test_fedavg_with_one_full_batch_step_each_is_a_centralized_gradient_step(engine):
    federated = change_after(1, FULL_BATCH, engine=engine)
    central = {"algorithm.name": "centralized", "client.weight_decay": 0}
    assert relative_error(federated, -0.5 * pooled_gradient()[0]) < 1e-4
    assert relative_error(federated, change_after(1, FULL_BATCH | central, engine=engine)) < 1e-4


@pytest.mark.parametrize("name", ["fedavg", "centralized"])
def test_the_training_loss_is_the_mean_over_examples(name):
    with running(FULL_BATCH | {"algorithm.name": name}) as orchestrator:
        assert orchestrator.run_round(1)["train/loss"] == pytest.approx(pooled_gradient()[1], rel=1e-5)


def test_fedopt_is_adam_worked_by_hand():
    start = weights = initial_parameters()
    mean = square = 0
    for step in 1, 2, 3, 4:
        gradient = 0.5 * pooled_gradient(weights)[0]  # The negated mean update.
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = weights - 0.001 * (mean / (1 - 0.9**step)) / ((square / (1 - 0.999**step)).sqrt() + 1e-8)
    # Adam divides by the gradient's size, which magnifies rounding where that is nearly zero.
    clear = square.sqrt() > 1e-6
    change = change_after(4, FULL_BATCH | {"algorithm.name": "fedopt"})
    assert clear.float().mean() > 0.25
    assert relative_error(change[clear], (weights - start)[clear]) < 1e-3


def test_centralized_halves_its_rate_to_a_floor_with_decay_and_lasting_momentum():
    start = weights = initial_parameters()
    velocity = 0
    for lr in 0.5, 0.5, 0.25, 0.25, 0.2:
        velocity = 0.5 * velocity + pooled_gradient(weights)[0] + 1e-4 * weights
        weights = weights - lr * velocity
    algorithm = {"name": "centralized", "halve_every": 2, "min_lr": 0.2}
    change = change_after(5, FULL_BATCH | {"algorithm": algorithm, "client.momentum": 0.5})
    assert relative_error(change, weights - start) < 1e-4


@pytest.mark.parametrize(("weighting", "shares"), [("examples", [0.25, 0.75]), ("equal", [0.5, 0.5])])
def test_the_mean(weighting, shares):
    def check(federation):
        updates = federation.train([0, 1])
        expected = shares[0] * updates.deltas[0] + shares[1] * updates.deltas[1]
        torch.testing.assert_close(federation.aggregate(updates).delta, expected)

    change_after(1, {"aggregator.weighting": weighting}, random_data((2, 6)), algorithm=algorithm_of(check))


def cohorts(seed, settings=None):
    drawn = []
    settings = {"federation.clients_per_round": 2, "federation.eval_every": 100} | (settings or {})
    note = algorithm_of(lambda federation: drawn.append(federation.sample()))
    change_after(100, settings, random_data((3,) * 10), seed=seed, algorithm=note)
    return drawn


def test_cohorts_are_drawn_evenly_without_replacement_and_by_the_seed_alone():
    drawn = cohorts(0)
    assert all(len(set(cohort)) == 2 for cohort in drawn)
    assert all(8 <= count <= 32 for count in np.bincount(np.ravel(drawn), minlength=10))
    assert drawn == cohorts(0, {"model.hidden": 4, "client.lr": 1.0}) != cohorts(1)


@pytest.mark.parametrize("engine", ["reference", "processes"])
def test_batchnorm_bypasses_the_server_optimizer(engine):
    model = model_of(lambda width, classes: Pooled(nn.BatchNorm1d(width), nn.Linear(width, classes)))
    settings = {"algorithm": {"name": "fedopt", "server_lr": 1.0}, "client.batch_size": 4}
    with running(settings, random_data((4, 12)), engine, model=model) as orchestrator:
        for number in 1, 2:
            orchestrator.run_round(number)
        orchestrator.federation.weights.load_into(orchestrator.engine.module)
        norm = orchestrator.engine.module.network.layers[0]
    assert ((norm.running_var > 0) & (norm.running_var < 1)).all()
    assert norm.num_batches_tracked.dtype == torch.int64
    assert norm.num_batches_tracked in (4, 5)  # Twice the weighted mean of 1 and 3 steps, rounded.


@pytest.mark.parametrize("engine", ["reference", "processes"])
def test_clients_can_have_their_own_weights_and_settings(engine):
    def check(federation):
        own = federation.weights
        other = fedaudio.Weights(own.parameters * 0.5, own.buffers)
        slow = federation.settings.model_copy(update={"lr": 0.25})
        mixed = federation.train(
            [3, 3, 3], [own, other, own], [federation.settings, federation.settings, slow]
        )
        assert relative_error(mixed.deltas[1], federation.train([3], other).deltas[0]) < 1e-4
        assert relative_error(mixed.deltas[1], mixed.deltas[0]) > 0.1
        assert relative_error(mixed.deltas[2], mixed.deltas[0] / 2) < 1e-4

    change_after(1, FULL_BATCH, engine=engine, algorithm=algorithm_of(check))


def test_an_algorithm_can_relabel_and_drop_examples():
    def clean(federation):
        federation.clients[0] = federation.clients[0][:3]
        federation.labels[:3] = 2
        assert federation.train([0]).class_counts.tolist() == [[0, 0, 3]]

    data = random_data()
    labels = data.labels.copy()
    change_after(1, data=data, algorithm=algorithm_of(clean))
    assert (data.labels == labels).all()
    assert len(data.clients[0]) == 7


def test_an_aggregator_sees_the_round_and_can_log():
    class Nosy(fedaudio.Aggregator):
        def aggregate(self, updates, weights, rng):
            context = self.context
            assert (context.round, context.rounds, context.population) == (3, 100, 2)
            assert (context.cohort, context.steps) == ((0, 1), (1, 3))
            assert context.class_counts.sum(axis=1).tolist() == [7, 33]
            context.log("largest", weights.max())
            return weights @ updates

    with running(data=random_data((7, 33)), aggregator=Nosy()) as orchestrator:
        assert orchestrator.run_round(3)["largest"] == pytest.approx(33 / 40)


@pytest.mark.parametrize("pooled", [False, True])
def test_balanced_classes_count_alike_however_many_examples_they_have(pooled):
    def step(federation):
        federation.clients[0] = ids = np.arange(10)  # 2, 3 and 5 of the three classes.
        federation.weights = federation.fit(ids) if pooled else federation.train([0]).trained(0)

    settings = {"client.balance_classes": True, "client.batch_size": 10}
    with federation_of(settings, algorithm=algorithm_of(step)) as orchestrator:
        orchestrator.run_round(1)
    expected = START - LR * (CURVATURE * (START - CENTRE)).mean(axis=0)
    np.testing.assert_allclose(orchestrator.federation.weights.parameters, expected, atol=1e-6)


@pytest.mark.parametrize("algorithm", [{"name": "fedavg"}, {"name": "centralized", "halve_every": 1}])
def test_clients_follow_the_schedule(algorithm):
    client = {"lr_schedule": "linear", "batch_size": 10, "weight_decay": 0, "lr": LR}
    settings = {f"client.{key}": value for key, value in client.items()} | {"federation.rounds": 3}
    x = START
    for got, share in zip(path(3, algorithm, settings, (2, 2, 2))[0], (1, 0.55, 0.1), strict=True):
        x = x - share * LR * (CURVATURE * (x - CENTRE)).mean(axis=0)
        np.testing.assert_allclose(got, x, atol=1e-6)


@pytest.mark.parametrize(("name", "vectors"), [("fedavg", 2), ("feddyn", 2), ("scaffold", 4)])
def test_communication_is_counted_both_ways(name, vectors):
    with federation_of({"algorithm.name": name, "federation.clients_per_round": 2}) as orchestrator:
        line = [orchestrator.run_round(number) for number in (1, 2)][-1]
    assert (line["communication/updates"], line["communication/bytes"]) == (2, 2 * vectors * 3 * 4)


def test_pooled_training_communicates_nothing():
    with federation_of({"algorithm.name": "centralized"}) as orchestrator:
        assert list(orchestrator.run_round(1)) == ["train/loss"]


class Absent(fedaudio.Noise):
    def drops_out(self, rng):
        return True


def absent(*levels):
    return Faults({"absent": Absent()}, {"absent": np.array(levels)})


def test_drop_outs_leave_the_same_cohorts_and_are_not_replaced():
    settings = {"federation.clients_per_round": 2}
    drawn, left = (
        path(8, {"name": "scaffold"}, settings, faults=f)[1] for f in (None, absent(1, np.nan, np.nan))
    )
    assert left == [[client for client in cohort if client] for cohort in drawn] != drawn


@pytest.mark.parametrize("name", ["fedyogi", "scaffold", "feddyn", "fednova", "fedcorr"])
def test_a_round_that_everyone_misses_changes_nothing(name):
    with federation_of(
        {"algorithm.name": name, "federation.rounds": 3}, faults=absent(1, 1, 1)
    ) as orchestrator:
        lines = [orchestrator.run_round(number) for number in (1, 2, 3)]
    assert orchestrator.federation.weights.parameters.tolist() == START.tolist()
    assert lines[1] == {"communication/updates": 0, "communication/bytes": 0, "clients/dropped": 3}
    assert "test/loss" in lines[2]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda federation: federation.sample(7), "cannot draw 7 of 6"),
        (lambda federation: federation.sample(among=[]), "cannot draw 0 of 0"),
        (lambda federation: federation.train([0], pull=[1, 2]), "a list of 2 for 1"),
        (lambda federation: federation.aggregate(federation.train([0]), [1, 2]), r"weights \[2\] for 1"),
        (lambda federation: federation.aggregate(federation.train([0, 1]), [0, 0]), "all zero"),
        (lambda federation: federation.aggregate(federation.train([0, 1]), [2, -1]), "negative"),
        (lambda federation: current_round.get().log("trust", torch.ones(2)), "one number for trust"),
        (lambda federation: federation.client_state.update({2: np.ones(1)}), r"client_state\[2\] is a numpy"),
    ],
)
def test_a_wrong_call_is_named(step, message):
    with pytest.raises(fedaudio.UserError, match=message):
        change_after(1, algorithm=algorithm_of(step))


def test_scores_come_every_second_round_and_after_the_last():
    with running({"federation.rounds": 5}) as orchestrator:
        assert [n for n in range(1, 6) if "test/f1" in orchestrator.run_round(n)] == [2, 4, 5]


@pytest.mark.parametrize("engine", ["reference", "processes"])
def test_divergence_names_the_round(engine):
    with pytest.raises(Diverged, match=r"not finite .* round \d"):
        change_after(9, {"client.lr": 1e30}, engine=engine)


def test_the_callers_random_state_and_threads_are_left_as_they_were():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    change_after(1)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_memory_stays_level_over_50_rounds_of_2000_clients():
    """Counted in tensors that are alive, which the allocator's habits cannot blur."""

    def alive():
        gc.collect()
        return sum(each.nbytes for each in gc.get_objects() if type(each) is torch.Tensor)

    settings, sizes = {"federation.clients_per_round": 4, "model.hidden": 2}, []
    with running(settings, random_data((1,) * 2000, longest=4)) as orchestrator:
        for number in range(1, 51):
            orchestrator.run_round(number)
            sizes += [alive()] if number in (10, 50) else []
    assert sizes[1] <= sizes[0]
