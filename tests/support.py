"""Small federations of random features, for tests that need no audio."""

import dataclasses
from contextlib import closing, contextmanager
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch import nn

import fedaudio
from fedaudio.data.cache import Chunk, FeatureCache
from fedaudio.data.examples import Examples
from fedaudio.data.split import FederatedData
from fedaudio.engines.choice import EngineChoice
from fedaudio.experiment.table import load_table
from fedaudio.orchestrator import orchestrate
from fedaudio.storage import digest

WIDTH, CLASSES = 20, 3


def chunk_of(clips):
    statistics = (np.array([f(clip, axis=0) for clip in clips], np.float32) for f in (np.mean, np.var))
    return Chunk(np.concatenate(clips).astype(np.float32), np.array([len(c) for c in clips]), *statistics)


def feature_set(clips):
    key = digest([clip.tolist() for clip in clips])
    return FeatureCache().get(key, len(clips), lambda: [chunk_of(clips)], set())


def random_data(sizes=(7, 16, 1, 21, 35, 4), longest=40):
    """Clients of these sizes, with clips from one frame long."""
    rng, count = np.random.default_rng(0), sum(sizes)
    lengths = [1, 2, 3, *rng.integers(1, longest + 1, count + 27)]
    features = feature_set([rng.normal(size=(length, WIDTH)) for length in lengths])
    train, test = (
        Examples.cut(features, rows, [], "none") for rows in np.split(np.arange(count + 30), [count])
    )
    clients = np.split(np.arange(count), np.cumsum(sizes)[:-1])
    return FederatedData(
        train, test, clients, rng.integers(CLASSES, size=count), np.arange(30) % CLASSES, CLASSES
    )


@contextmanager
def running(settings=None, data=None, engine="reference", workers=2, seed=0, device="cpu", **components):
    """An orchestrator. `components` replace the experiment's plugins, unregistered."""
    defaults = {"model": {"hidden": 16}, "federation": {"clients_per_round": 1.0}}
    experiment = dataclasses.replace(load_table(defaults, settings).cells[0].experiment, **components)
    with (
        closing(EngineChoice(engine, device, workers)) as choice,
        orchestrate(experiment, data or random_data(), seed, choice) as orchestrator,
    ):
        yield orchestrator


def change_after(rounds, *args, **kwargs):
    with running(*args, **kwargs) as orchestrator:
        start = orchestrator.federation.weights.parameters
        for number in range(1, rounds + 1):
            orchestrator.run_round(number)
        return (orchestrator.federation.weights.parameters - start).cpu()


def relative_error(got, expected):
    assert expected.norm() > 0
    return float((got - expected).norm() / expected.norm())


def checkpoint(record):
    return torch.load(record.folder / "checkpoint.pt", weights_only=True)


def without_times(record):
    return [{name: value for name, value in line.items() if name != "seconds"} for line in record.rounds()]


class Pooled(nn.Module):
    """Stock layers after the mean over time."""

    def __init__(self, *layers):
        super().__init__()
        self.mean, self.layers = fedaudio.MaskedMean(), nn.Sequential(*layers)

    def forward(self, features, lengths):
        return self.layers(self.mean(features, lengths))


def model_of(build):
    """A model plugin from a function of the width and the class count."""

    class Given(fedaudio.Model):
        def build(self, width, classes):
            return build(width, classes)

    return Given()


def algorithm_of(step):
    """An algorithm whose round is a function of the federation."""

    class Given(fedaudio.Algorithm):
        def round(self, federation):
            step(federation)

    return Given()


def ending(out):
    """All that two sweeps must have in common, by run: the rounds without their times, and the weights."""
    records = map(fedaudio.RunRecord, out.glob("runs/*"))
    return {r.id: (r.facts()["status"], without_times(r), r.weights().parameters.tolist()) for r in records}


def skip_without(package):
    """Unlike `importorskip`, it leaves the package unimported: Ray reads its settings on import."""
    if not find_spec(package):
        pytest.skip(f"needs {package}")
