import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

from fedaudio import UserError
from tests.support import Pooled, change_after, model_of, random_data, relative_error, running

ONE_BATCH = {"client.batch_size": 100, "client.lr": 0.5, "normalise": "none"}


def two_layers(width, classes):
    return Pooled(nn.Linear(width, 6), nn.Tanh(), nn.Linear(6, classes))


def test_moon_against_separate_copies_of_the_model():
    data = random_data((5, 5))
    settings = {"algorithm": {"name": "moon", "mu": 3.0, "temperature": 0.2}, "client.epochs": 2}
    with running(ONE_BATCH | settings, data, model=model_of(two_layers)) as orchestrator:
        shared = copy.deepcopy(orchestrator.engine.module.network)
        for number in 1, 2, 3:
            orchestrator.run_round(number)

    last = {}
    for _ in range(3):
        for client, ids in enumerate(data.clients):
            local, batch = copy.deepcopy(shared), data.train.batch(ids, data.labels[ids])
            x, optimizer = local.mean(batch.features, batch.lengths), torch.optim.SGD(local.parameters(), 0.5)
            for _ in range(2):
                loss, z = F.cross_entropy(local.layers(x), batch.labels), local.layers[:2](x)
                if client in last:
                    near, far = (
                        (F.cosine_similarity(z, other.layers[:2](x).detach()) / 0.2).exp()
                        for other in (shared, last[client])
                    )
                    loss = loss - 3.0 * (near / (near + far)).log().mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            last[client] = local
        mean = sum(parameters_to_vector(model.parameters()) for model in last.values()).detach() / 2
        nn.utils.vector_to_parameters(mean, shared.parameters())
    torch.testing.assert_close(orchestrator.federation.weights.parameters, mean)


def test_moon_refuses_a_model_that_learns_no_representation():
    with pytest.raises(UserError, match="MOON needs a model that learns a representation"):
        change_after(1, {"algorithm.name": "moon", "model.name": "linear_probe"})


@pytest.mark.parametrize("name", ["moon", "fedsam"])
def test_extra_passes_leave_batchnorm_alone(name):
    model = model_of(lambda width, classes: Pooled(nn.BatchNorm1d(width), nn.Linear(width, classes)))

    def statistics(algorithm):
        with running({"algorithm.name": algorithm}, random_data((8, 8)), model=model) as orchestrator:
            for number in 1, 2:
                orchestrator.run_round(number)
            return orchestrator.federation.weights.buffers

    torch.testing.assert_close(statistics(name), statistics("fedavg"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["moon", "fedsam", "fedcorr"])
def test_the_fast_layers_give_the_same(name):
    settings = {"algorithm.name": name, "client.batch_size": 4, "federation.rounds": 2}
    changes = [
        change_after(2, settings, random_data((7, 9)), engine) for engine in ("processes", "reference")
    ]
    assert relative_error(*changes) < 1e-3


@pytest.mark.parametrize("name", ["moon", "fedsam", "fedcorr"])
def test_the_cohort_engine_does_not_take_on_a_step_that_it_would_get_wrong(name):
    with pytest.raises(UserError, match="The cohort engine cannot run this"):
        change_after(1, {"algorithm.name": name}, engine="cohort", model=model_of(two_layers))


def test_mixup_blends_rows_and_labels_in_the_same_share(monkeypatch):
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda self: torch.tensor(0.25))
    data = random_data((2,))
    data.labels[:] = 0, 2
    with running(ONE_BATCH | {"algorithm.name": "fedcorr"}, data, model=model_of(two_layers)) as orchestrator:
        network = copy.deepcopy(orchestrator.engine.module.network)
        logged = orchestrator.run_round(1)["train/loss"]
    a, b = data.train.batch(np.arange(2), data.labels).features
    logits = network(torch.stack([0.25 * a + 0.75 * b, 0.75 * a + 0.25 * b]), torch.tensor([2, 2]))
    soft_labels = torch.tensor([[0.25, 0, 0.75], [0.75, 0, 0.25]])
    assert logged == pytest.approx(F.cross_entropy(logits, soft_labels).item())
