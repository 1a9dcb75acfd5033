import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from fedaudio.data.examples import Examples
from tests.support import feature_set

rng = np.random.default_rng(0)
CLIPS = [rng.normal(5 * i, 1 + i, (length, 3)) for i, length in enumerate([4, 9, 6, 12])]


def read(examples):
    ids = np.arange(len(examples))
    features, lengths, *_ = examples.batch(ids, ids)
    assert all(not row[length:].any() for row, length in zip(features, lengths, strict=True))
    return [row[:length].numpy() for row, length in zip(features, lengths, strict=True)]


@pytest.mark.parametrize(("normalise", "expected"), [("none", np.asarray), ("clip", zscore)])
def test_each_clip_on_its_own(normalise, expected):
    got = read(Examples.cut(feature_set(CLIPS), np.array([3, 1]), ["a", "a"], normalise))
    for frames, clip in zip(got, (CLIPS[3], CLIPS[1]), strict=True):
        np.testing.assert_allclose(frames, expected(clip), atol=1e-5)


def test_a_speaker_is_normalised_over_their_own_clips_on_this_side_alone():
    got = read(Examples.cut(feature_set(CLIPS), np.array([0, 1, 3]), ["007", "7", "007"], "speaker"))
    np.testing.assert_allclose(
        np.vstack([got[0], got[2]]), zscore(np.vstack([CLIPS[0], CLIPS[3]])), atol=1e-5
    )
    np.testing.assert_allclose(got[1], zscore(CLIPS[1]), atol=1e-5)


@pytest.mark.parametrize("normalise", ["clip", "speaker"])
def test_silence_normalises_to_zero(normalise):
    silence = feature_set([np.full((7, 2), -100.0), np.full((11, 2), -100.0)])
    assert not np.vstack(read(Examples.cut(silence, np.arange(2), ["a", "a"], normalise))).any()


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(1, 12), st.integers(1, 6))
def test_segments_are_every_whole_window_or_the_short_clip(lengths, size, step):
    clips = [np.arange(length)[:, None] + 100.0 * i for i, length in enumerate(lengths)]
    examples = Examples.cut(feature_set(clips), np.arange(len(clips)), [], "none", (size, step))
    expected = [
        (i, clip[start : start + size].tolist())
        for i, clip in enumerate(clips)
        for start in range(0, len(clip), step)
        if start == 0 or start + size <= len(clip)
    ]
    assert [
        (i, frames.tolist()) for i, frames in zip(examples.clips, read(examples), strict=True)
    ] == expected
