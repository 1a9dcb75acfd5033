import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fedaudio
from tests.support import Pooled, change_after, model_of, random_data, running

LOSS, BALANCE = {"loss.name": "label_smoothing"}, {"client.balance_classes": True}


def model_with(loss):
    class Mine(fedaudio.Classifier):
        def training_step(self, batch, batch_idx):
            return loss(self, self(batch.features, batch.lengths), batch)

    return model_of(lambda width, classes: Mine(Pooled(nn.Dropout(0.5), nn.Linear(width, classes))))


OWN_LOSS = model_with(lambda self, logits, batch: F.cross_entropy(logits, batch.labels))
OWN_MEAN = model_with(lambda self, logits, batch: self.criterion.per_example(logits, batch.labels).mean())


@pytest.mark.parametrize(
    ("model", "settings", "ignored"),
    [(OWN_LOSS, LOSS, "the loss LabelSmoothing"), (OWN_MEAN, LOSS | BALANCE, "client.balance_classes")],
)
def test_a_step_that_ignores_a_setting_is_refused(model, settings, ignored):
    with pytest.raises(fedaudio.UserError, match=f"Mine.training_step ignores {ignored}"):
        change_after(1, settings, model=model)


@pytest.mark.parametrize(("model", "settings"), [(OWN_LOSS, {}), (OWN_MEAN, LOSS)])
def test_it_may_ignore_what_was_not_asked_for(model, settings):
    assert change_after(1, settings, model=model).any()


@pytest.mark.parametrize("name", ["moon", "fedsam", "fedcorr"])
def test_the_built_in_steps_pass_and_the_model_is_left_as_it_was(name):
    model = model_of(lambda width, classes: Pooled(nn.BatchNorm1d(width), nn.Linear(width, classes)))
    starts = []
    for settings in {}, LOSS | BALANCE | {"algorithm.name": name}:
        with running(settings, random_data((4, 4)), model=model) as orchestrator:
            starts.append(vars(orchestrator.federation.weights))
    torch.testing.assert_close(*starts, rtol=0, atol=0)


def test_a_step_that_assumes_sgd_refuses_another_optimizer():
    class WithAdam(fedaudio.Classifier):
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    model = model_of(lambda width, classes: WithAdam(Pooled(nn.Linear(width, classes))))
    with pytest.raises(fedaudio.UserError, match="Scaffold assumes that clients use SGD, but WithAdam"):
        change_after(1, {"algorithm.name": "scaffold"}, model=model)
