"""Each check catches the fault that it is there for."""

import os
import threading
from typing import ClassVar

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pydantic import field_validator
from torch import nn

import fedaudio
from fedaudio import registry
from fedaudio.testing import alone, checks, training
from fedaudio_builtin.datasets.synthetic import Synthetic
from fedaudio_builtin.noise.label_errors import LabelErrors
from tests.support import Pooled, algorithm_of, model_of

pytest_plugins = ["fedaudio.testing"]


def faulty(base, **methods):
    return type("Faulty", (base,), {"__module__": __name__, **methods})()


def aggregator(combine):
    return faulty(
        fedaudio.Aggregator, aggregate=lambda self, updates, weights, rng: combine(updates, weights)
    )


def features(extract):
    return faulty(
        fedaudio.Features, extract=lambda self, waveforms: [extract(w, waveforms) for w in waveforms]
    )


def loss(per_example):
    return faulty(fedaudio.Loss, per_example=lambda self, logits, labels: per_example(logits, labels))


def partitioner(assign):
    return faulty(fedaudio.Partitioner, assign=lambda self, clips, rng: assign(clips))


def noise(method, corrupt):
    return faulty(fedaudio.Noise, **{method: lambda self, value, *_: corrupt(value)})


def model(pool):
    class Network(nn.Linear):
        def forward(self, features, lengths):
            return super().forward(pool(features))

    return model_of(Network)


def stepping(factor):
    """An algorithm whose step multiplies the loss by a function of the module and the batch."""

    class Step(fedaudio.Classifier):
        def training_step(self, batch, batch_idx):
            return factor(self, batch) * super().training_step(batch, batch_idx)

    return faulty(fedaudio.Algorithm, classifier=lambda self, network: Step(network))


def mean_update(federation):
    return federation.aggregate(federation.train(federation.sample()))


def nudged(federation):
    federation.weights.parameters.add_(mean_update(federation).delta)


def jittered(federation):
    mean = mean_update(federation)
    federation.server_step(fedaudio.Update(np.random.rand() * mean.delta, mean.buffers))


class Forgetful(fedaudio.Algorithm):
    velocity: ClassVar = {}

    def round(self, federation):
        mean = mean_update(federation)
        self.velocity["v"] = mean.delta + (0.9 * self.velocity["v"] if self.context.round > 1 else 0)
        federation.server_step(fedaudio.Update(self.velocity["v"], mean.buffers))


class Doubling(fedaudio.Algorithm):
    rate: float = 1.0

    @field_validator("rate")
    @classmethod
    def _double(cls, rate):
        return 2 * rate


class Locked(fedaudio.Algorithm):
    def model_post_init(self, context):
        self._lock = threading.Lock()


FAULTS = [
    (alone.options, Doubling(rate=1), "comes back from config.toml"),
    (alone.options, Locked(), "cannot be sent to a worker"),
    (alone.shapes, faulty(Synthetic, read=lambda self, clip: torch.ones(2, 99)), "read must give"),
    (alone.shapes, partitioner(lambda clips: [0, 1]), "assign must give"),
    (alone.shapes, noise("corrupt_audio", lambda x: x / 0), "corrupt_audio must give"),
    (alone.shapes, noise("corrupt_labels", lambda x: x + 1), "corrupt_labels must give"),
    (alone.shapes, noise("corrupt_update", torch.sum), "corrupt_update must give"),
    (alone.shapes, features(lambda w, _: w.unfold(0, 8, 160).T), "extract must give"),
    (alone.shapes, model(lambda x: x), "forward must give"),
    (alone.shapes, loss(F.cross_entropy), "per_example must give"),
    (alone.shapes, loss(lambda z, y: -z.softmax(1).log().gather(1, y[:, None])[:, 0]), "must give finite"),
    (alone.shapes, aggregator(lambda u, w: u[1:].mean(0)), "for 1 updates"),
    (alone.determinism, faulty(Synthetic, read=lambda self, clip: torch.randn(99)), "two results"),
    (alone.determinism, partitioner(lambda clips: np.random.randint(4, size=len(clips))), "two results"),
    (alone.determinism, noise("corrupt_labels", np.random.permutation), "two results"),
    (alone.determinism, noise("drops_out", lambda _: np.random.rand() < 0.5), "two results"),
    (alone.determinism, features(lambda w, _: torch.randn(5, 5)), "two results"),
    (alone.determinism, aggregator(lambda u, w: np.random.rand() * w @ u), "two results"),
    (alone.inputs_unchanged, partitioner(lambda clips: clips.reverse()), "changed its input"),
    (alone.inputs_unchanged, noise("corrupt_audio", lambda x: x.mul_(2)), "changed its input"),
    (alone.inputs_unchanged, features(lambda w, _: w.abs_()[:, None]), "changed its input"),
    (alone.inputs_unchanged, model(lambda x: x.relu_()[:, 0]), "changed its input"),
    (alone.inputs_unchanged, loss(lambda z, y: z.neg_()[:, 0]), "changed its input"),
    (alone.inputs_unchanged, aggregator(lambda u, w: u.mul_(w[:, None]).sum(0)), "changed its input"),
    (alone.batch_independence, features(lambda w, batch: w[:, None] / batch[0].max()), "by itself"),
    (alone.batch_independence, model(lambda x: x.mean(1)), "by itself"),
    (alone.batch_independence, loss(lambda z, y: z[:, 0] / len(y)), "by itself"),
    (alone.frame_rate, features(lambda w, _: w.unfold(0, 8, 320)), "about 49 frames a second"),
    (training.trains, algorithm_of(mean_update), "never move"),
    (training.trains, aggregator(lambda u, w: w @ u / 0), "not finite"),
    (training.weights_unchanged, algorithm_of(nudged), "in place"),
    (training.same_run_twice, algorithm_of(jittered), "two runs of one seed differ"),
    (training.resume, Forgetful(), "a resumed run differs"),
]
PARENT = os.getpid()
SLOW_FAULTS = [
    (training.processes_engine, stepping(lambda *_: 1 + (os.getpid() != PARENT)), "differs"),
    # Too large a batch for the engine's own trial to meet, and filler rows then count.
    (training.cohort_engine, stepping(lambda _, batch: max(len(batch.labels) - 3, 1)), "differs"),
    (training.tracks, faulty(fedaudio.Tracker, track=lambda self, run, rounds: None), "before the last"),
    (training.tracks, faulty(fedaudio.Tracker, track=lambda s, r, lines: [*map(dict.clear, lines)]), "lines"),
]


@pytest.mark.parametrize(
    ("check", "plugin", "message"), FAULTS + [pytest.param(*f, marks=pytest.mark.slow) for f in SLOW_FAULTS]
)
def test_a_fault_is_caught(check, plugin, message):
    assert check in checks(type(plugin))
    with pytest.raises(AssertionError, match=message):
        check(plugin)


def test_every_check_has_a_fault_above():
    every = {check for kind in registry.KINDS.values() for check in checks(kind.base)}
    assert every == {check for check, _, _ in FAULTS + SLOW_FAULTS}


def test_a_step_that_the_cohort_engine_declines_is_no_failure():
    with pytest.raises(pytest.skip.Exception, match="runs on the reference engine"):
        training.cohort_engine(stepping(lambda module, batch: module.turn.round))


def test_the_tiny_federation_learns_and_takes_plugins_and_settings(tiny_federation):
    lines = tiny_federation(settings={"federation.rounds": 30}).run()
    assert [line["round"] for line in lines] == list(range(1, 31)) and lines[-1]["test/accuracy"] > 0.9

    probe = model_of(lambda width, classes: Pooled(nn.Linear(width, classes)))
    tiny = tiny_federation(probe, LabelErrors(ratio=0.5), settings={"features.bands": 9})
    assert len(tiny.federation.clients) == 8 and len(tiny.federation.weights.parameters) == 9 * 3 + 3
    assert 0.3 < np.mean(tiny.federation.labels != tiny.true_labels) < 0.7
    assert registry.offered() == registry.installed()
