import math

import pytest
import torch
from sklearn import metrics

from fedaudio.training import evaluation


def score(logits, clips, labels):
    return evaluation.score(evaluation.clip_probabilities(logits, clips.numpy()), labels.numpy())[0]


def test_a_model_that_always_says_the_commonest_class():
    scores = score(torch.tensor([[9.0, 0, 0]] * 10), torch.arange(10), torch.tensor([0] * 8 + [1, 2]))
    assert scores["accuracy"] == pytest.approx(0.8)
    assert scores["f1"] == pytest.approx(0.296, abs=5e-4)


@pytest.mark.parametrize("present", [6, 4])
def test_scores_match_scikit_learn(present):
    torch.manual_seed(0)
    logits, labels = torch.randn(200, 6), torch.randint(present, (200,))
    scores, predicted = score(logits, torch.arange(200), labels), logits.argmax(dim=1)
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert scores["f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert scores["loss"] == pytest.approx(
        metrics.log_loss(labels, logits.double().softmax(1), labels=range(6))
    )


def test_a_clip_is_the_mean_of_its_segments_softmax_and_counts_once():
    # The mean of the first clip's logits would favour class 1.
    segments = torch.tensor([[0.8, 0.2], [0.8, 0.2], [0.001, 0.999], [0.9, 0.1]]).log()
    scores = score(segments, torch.tensor([0, 0, 0, 1]), torch.tensor([0, 1]))
    assert scores["accuracy"] == 0.5
    assert scores["loss"] == pytest.approx(-(math.log(1.601 / 3) + math.log(0.1)) / 2)
