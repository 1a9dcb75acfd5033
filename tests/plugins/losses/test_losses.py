import numpy as np
import pytest
import torch

from fedaudio_builtin.losses import (
    CrossEntropy,
    GeneralizedCrossEntropy,
    LabelSmoothing,
    SymmetricCrossEntropy,
    fedaudio_losses,
)

P = np.array([[0.7, 0.2, 0.1], [0.05, 0.05, 0.9]])
LABELS = torch.tensor([0, 1])
ONE_HOT = np.eye(3)[LABELS]
LOGITS = torch.tensor(np.log(P) + 3)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (CrossEntropy(), -np.log([0.7, 0.05])),
        (LabelSmoothing(smoothing=0.3), -((0.7 * ONE_HOT + 0.1) * np.log(P)).sum(axis=1)),
        (GeneralizedCrossEntropy(), (1 - np.array([0.7, 0.05]) ** 0.7) / 0.7),
        (GeneralizedCrossEntropy(q=1), np.abs(ONE_HOT - P).sum(axis=1) / 2),
        (GeneralizedCrossEntropy(q=1e-9), -np.log([0.7, 0.05])),
        (
            SymmetricCrossEntropy(alpha=0.3, beta=2),
            -(0.3 * ONE_HOT * np.log(P) + 2 * P * np.log(ONE_HOT.clip(min=np.exp(-4)))).sum(axis=1),
        ),
    ],
    ids=repr,
)
def test_by_hand(loss, expected):
    np.testing.assert_allclose(loss.per_example(LOGITS, LABELS), expected, rtol=1e-6)


@pytest.mark.parametrize("cls", fedaudio_losses().values())
def test_a_hopeless_label_has_a_finite_gradient_under_vmap(cls):
    logits = torch.tensor([[[-200.0, 200, 0], [0, 1, 2]]] * 2)
    gradient = torch.func.grad(lambda own, labels: cls().per_example(own, labels).sum())
    batched = torch.func.vmap(gradient)(logits, LABELS.expand(2, -1))
    assert batched.isfinite().all()
    torch.testing.assert_close(batched[1], gradient(logits[1], LABELS))
