import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.class_weight import compute_sample_weight

from fedaudio import ClientSettings
from fedaudio.training.rates import importance, scheduled


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [1, 1, 1, 1]),
        ({"warmup_rounds": 2}, [0.5, 1, 1]),
        ({"lr_schedule": "linear"}, [1, 0.7, 0.4, 0.1]),
        ({"lr_schedule": "cosine", "final_lr_share": 0.2}, [1, 0.8, 0.4, 0.2]),
        ({"lr_schedule": "exponential", "final_lr_share": 0.125}, [1, 0.5, 0.25, 0.125]),
        ({"lr_schedule": "linear", "warmup_rounds": 4}, [0.25, 0.5, 0.75, 1, 0.55, 0.1]),
        ({"lr_schedule": "cosine"}, [1]),
    ],
)
def test_the_rate_of_each_round(options, shares):
    settings, rounds = ClientSettings(lr=2.0, **options), len(shares)
    assert [scheduled(settings, n + 1, rounds).lr / 2 for n in range(rounds)] == pytest.approx(shares)


@given(st.lists(st.integers(0, 6), min_size=1).map(np.array))
def test_balancing_is_scikit_learns(labels):
    got = importance(ClientSettings(balance_classes=True), labels)
    np.testing.assert_allclose(got, compute_sample_weight("balanced", labels))
