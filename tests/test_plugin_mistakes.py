"""A plugin's mistake is named, and never ends in a plausible score."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import fedaudio
from fedaudio import Clip, Corpus, Fold, UserError
from fedaudio.data.exposure import Exposure
from fedaudio.data.extraction import Extraction
from fedaudio_builtin.datasets.synthetic import Synthetic
from fedaudio_builtin.features.mel import Mel
from tests.support import Pooled, algorithm_of, change_after, model_of, running

CLIPS = [Clip("a", 0), Clip("b", 1), Clip("c", 1)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"folds": {1: Fold([0, 1], [1, 2])}}, "both trains and tests on b"),
        ({"folds": {1: Fold(CLIPS[:1], CLIPS[1:])}}, "positions"),
        ({"folds": {1: Fold([0], [3])}}, "positions"),
        ({"folds": {1: Fold([0], [])}}, "positions"),
        ({"folds": [Fold([0], [1])]}, "a dict"),
        ({"clips": [*CLIPS, Clip("a", 1)]}, "Two clips have the id a"),
        ({"clips": [*CLIPS, Clip("d", "yes")]}, "Clip d has label 'yes'"),
        ({"metric": "uar"}, "uar"),
    ],
)
def test_a_malformed_corpus(changes, message):
    with pytest.raises(UserError, match=message):
        Corpus(**{"clips": CLIPS, "classes": ["no", "yes"], "folds": {1: Fold([0], [1])}} | changes)


def test_a_path_may_be_text():
    assert Clip("a", 0, "a.wav").path == Path("a.wav")


def noise_of(corrupt):
    class Mine(fedaudio.Noise):
        def corrupt_audio(self, waveform, rng):
            return corrupt(waveform)

        def corrupt_labels(self, labels, classes, rng):
            return corrupt(labels)

    return {"mine": Mine()}


def extract(noise, features=None):
    dataset = Synthetic(speakers=5)
    return Extraction(dataset, features or Mel(), noise, 0).chunk(dataset.load(Path()).clips[:3]).frames


@pytest.mark.parametrize("convert", [torch.Tensor.double, torch.Tensor.numpy])
def test_noisy_audio_may_be_float64_or_numpy(convert):
    np.testing.assert_array_equal(extract(noise_of(convert)), extract({}))


@pytest.mark.parametrize("corrupt", [lambda x: None, lambda x: 0, lambda x: x[None], lambda x: x * np.nan])
def test_malformed_noise(corrupt):
    with pytest.raises(UserError, match="Mine must give finite"):
        extract(noise_of(corrupt))
    with pytest.raises(UserError, match="Mine must give an integer below 3"):
        Exposure(noise_of(corrupt), np.zeros(3, int), 0, ()).corrupt_labels(np.arange(3), 3)


def test_transposed_features():
    class Transposed(Mel):
        def extract(self, waveforms):
            return [frames.T for frames in super().extract(waveforms)]

    with pytest.raises(UserError, match=r"Transposed must give .* one width"):
        extract({}, Transposed())


def test_too_many_logits():
    with pytest.raises(UserError, match=r"gives \[2, 5\] for 2 clips of 3 classes"):
        change_after(1, model=model_of(lambda width, classes: Pooled(nn.Linear(width, classes + 2))))


def test_an_aggregator_that_does_not_aggregate():
    class Idle(fedaudio.Aggregator):
        def aggregate(self, updates, weights, rng):
            return updates

    with pytest.raises(UserError, match="Idle must give one update"):
        change_after(1, aggregator=Idle())


def test_state_on_the_algorithm_itself():
    class Counting(fedaudio.Algorithm):
        def round(self, federation):
            self._count = 1

    with pytest.raises(UserError, match=r"Counting\._count .* federation\.state"):
        change_after(1, algorithm=Counting())


def test_state_that_could_not_be_loaded_again():
    keep = algorithm_of(lambda federation: federation.state.update(a=[torch.ones(1), {3: np.float64(1)}]))
    with running(algorithm=keep) as orchestrator:
        orchestrator.run_round(1)
        with pytest.raises(UserError, match=r"state\['a'\]\[1\]\[3\] is a numpy\.float64"):
            orchestrator.federation.state_dict()


def test_registering_a_class_in_place_of_its_hook():
    with pytest.raises(UserError, match="no hook"):
        fedaudio.register(Mel)
