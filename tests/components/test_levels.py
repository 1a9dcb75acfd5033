from collections import Counter
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from scipy import stats

import fedaudio
from fedaudio.components.levels import deal
from fedaudio.experiment.table import load_table
from fedaudio_builtin.noise.awgn import WhiteNoise


def dealt(level, population, seed=0, **options):
    return deal(WhiteNoise(snr_db=level, **options).groups(), population, default_rng(seed))


@pytest.mark.parametrize(
    ("level", "share", "population", "expected"),
    [
        (10, 1, 7, {10: 7}),
        (10, 0, 7, {}),
        (10, 0.29, 100, {10: 29}),
        (10, 0.05, 8, {10: 1}),
        ("30% at 10, 20% at -5", 1, 10, {10: 3, -5: 2}),
        (" 30 %  AT 10,0.2 at -5", 0.5, 100, {10: 15, -5: 10}),
        ("1/3 at 10, 1/3 at 20, 1/3 at 30", 1, 73, {10: 24, 20: 25, 30: 24}),
        ("0% at 10, 1% at 20, 1% at 30", 1, 5, {20: 1, 30: 1}),
    ],
)
def test_shares_are_exact_counts(level, share, population, expected):
    levels = dealt(level, population, share=share)
    assert Counter(levels[np.isfinite(levels)]) == expected


def test_a_range_is_uniform_over_the_clients():
    levels = dealt("-5 to 25", 2000)
    assert stats.kstest(levels, stats.uniform(-5, 30).cdf).pvalue > 0.01
    assert (dealt("25 to -5", 2000) == levels).all()


@given(st.integers(1, 200), st.integers(0, 100), st.integers(0, 100), st.integers(0, 9))
def test_a_larger_share_keeps_a_smaller_ones_clients_and_their_levels(population, one, other, seed):
    few, many = (dealt(f"{share}% at 0 to 30", population, seed) for share in sorted([one, other]))
    reached = np.isfinite(few)
    assert (few[reached] == many[reached]).all()
    assert abs(reached.sum() - min(one, other) * population / 100) <= 1


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("awgn.snr_db", [10, 20], "a range such as"),
        ("awgn.snr_db", "10, 20", "a range such as"),
        ("awgn.snr_db", "0,5", "a range such as"),
        ("awgn.snr_db", "10-20", "a range such as"),
        ("awgn.snr_db", "1/0 at 3", "a range such as"),
        ("awgn.snr_db", True, "valid number"),
        ("awgn.snr_db", "60% at 1, 50% at 2", "more than 100%"),
        ("awgn.snr_db", "1" * 3000, "at most 2,000"),
        ("label_errors.ratio", "10% at 0 to 30", "30 should be less than or equal to 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_level_is_named(key, value, message):
    with pytest.raises(fedaudio.UserError, match=f"noise.{key}: .*{message}"):
        load_table({}, {f"noise.{key}": value})


def test_only_audio_noise_reaches_the_test_side():
    with pytest.raises(fedaudio.UserError, match=r"label_errors\.test: this noise changes no audio"):
        load_table({"noise": {"label_errors": {"ratio": 0.1, "test": True}}})


def test_settings_are_written_as_they_can_be_read():
    noise = {"awgn": {"snr_db": "30% at 0 to 10", "share": 0.5, "test": True}, "drop_outs": {"chance": 0.5}}
    assert load_table({"noise": noise}).cells[0].experiment.settings()["noise"] == noise


def test_a_plugin_has_one_level_and_cannot_take_a_common_options_name():
    with pytest.raises(TypeError, match="has one level"):

        class Two(fedaudio.Noise):
            a: Annotated[float, fedaudio.PerClient]
            b: Annotated[float, fedaudio.PerClient]

    with pytest.raises(TypeError, match="needs another name"):

        class Clipping(fedaudio.Noise):
            share: float
