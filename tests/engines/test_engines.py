import gc
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import fedaudio
from fedaudio.engines.choice import EngineChoice
from fedaudio.engines.processes.engine import deal
from fedaudio.engines.processes.twins import mean
from fedaudio.engines.processes.twins.gru import BiGRUTwin
from tests.support import Pooled, algorithm_of, change_after, model_of, relative_error, running


@pytest.mark.parametrize(
    "settings",
    [
        {"model.hidden": 128},
        {"model.hidden": 21, "model.dropout": 0.4, "client.batch_size": 5, "client.epochs": 2},
        {"client.momentum": 0.9, "client.weight_decay": 0.01},
    ],
)
def test_the_tuned_update_is_the_references(settings):
    """Clips of 1 to 40 frames, clients with a short last batch, dropout on."""
    tuned, reference = (change_after(1, settings, engine=name) for name in ("processes", "reference"))
    assert relative_error(tuned, reference) < 1e-4
    assert not torch.equal(tuned, reference)


def test_the_default_engine_is_the_tuned_one():
    with running(engine="auto") as orchestrator:
        assert orchestrator.engine.name == "processes"
        assert isinstance(orchestrator.engine.module.network.recurrent, BiGRUTwin)


@pytest.mark.parametrize("engine", ["reference", "processes"])
def test_predictions_come_in_the_order_asked_for(engine):
    ids = np.random.default_rng(0).integers(84, size=400)
    with running() as orchestrator:
        module, examples = orchestrator.engine.module.eval(), orchestrator.data.train
        expected = module(*examples.batch(ids, ids)[:2])
    with running(engine=engine) as orchestrator:
        torch.testing.assert_close(orchestrator.federation.predict(ids), expected)


class OwnStep(fedaudio.Classifier):
    def training_step(self, batch, batch_idx):
        noisy = batch.features + torch.randn_like(batch.features)
        loss = F.cross_entropy(self(noisy, batch.lengths), batch.labels, label_smoothing=0.1)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.RMSprop(self.parameters(), self.settings.lr, eps=0.1)


def test_a_users_own_step_and_draws_are_the_same_on_both_engines():
    def layers(width, classes):
        return Pooled(nn.Linear(width, 9), nn.Dropout(0.5), nn.Linear(9, classes))

    own = model_of(lambda *shape: OwnStep(layers(*shape)))
    tuned, reference = (change_after(2, engine=name, model=own) for name in ("processes", "reference"))
    assert relative_error(tuned, reference) < 1e-4
    assert relative_error(change_after(2, model=model_of(layers)), reference) > 0.1


def test_a_module_can_log_after_garbage_is_collected():
    own = model_of(lambda width, classes: OwnStep(Pooled(nn.Linear(width, classes))))
    with running(model=own) as orchestrator:
        gc.collect()
        assert orchestrator.run_round(1)["train/loss"] > 0


def test_updates_that_an_algorithm_keeps_are_not_overwritten():
    kept = []

    def keep(federation):
        row = federation.train([0, 1]).deltas[1]
        kept.append((row, row.clone()))

    change_after(3, engine="processes", algorithm=algorithm_of(keep))
    assert all(torch.equal(*pair) for pair in kept)
    assert not torch.equal(kept[0][0], kept[1][0])


def test_a_twin_that_disagrees_is_not_used(monkeypatch, capsys):
    monkeypatch.setattr(mean.MaskedMeanTwin, "forward", lambda self, x, lengths: x.sum(dim=1))
    assert relative_error(change_after(1, engine="auto"), change_after(1)) < 1e-6
    assert "using the model's own layers" in capsys.readouterr().err
    with pytest.raises(fedaudio.UserError, match="differ from the reference"):
        change_after(1, engine="processes")


def test_a_model_that_cannot_be_copied_runs_on_the_reference_engine(capsys):
    def locked(width, classes):
        network = Pooled(nn.Linear(width, classes))
        network.lock = threading.Lock()
        return network

    with running(engine="auto", model=model_of(locked)) as orchestrator:
        assert orchestrator.engine.name == "reference"
        assert "train/loss" in orchestrator.run_round(1)
    assert "cannot be copied" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "proceses"}, "processes"),
        ({"workers": 0}, "at least one"),
        ({"device": "gpu"}, "cuda"),
    ],
)
def test_bad_choices(arguments, message):
    with pytest.raises(fedaudio.UserError, match=message):
        EngineChoice(**arguments)


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=200), st.integers(1, 64))
def test_every_job_is_dealt_once_costliest_first(costs, workers):
    order = [position for task in deal(costs, workers) for position in task]
    assert sorted(order) == list(range(len(costs)))
    assert [costs[position] for position in order] == sorted(costs, reverse=True)
