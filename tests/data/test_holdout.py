import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedaudio
from fedaudio.data.holdout import choose_groups, hold_out
from fedaudio.experiment.schema import ValidationSettings


def corpus_of(count, describe, **options):
    """The last clip is the test side."""
    clips = [fedaudio.Clip(str(i), **{"label": i % 2} | describe(i)) for i in range(count + 1)]
    folds = options.pop("folds", {1: fedaudio.Fold(range(count), [count])})
    return fedaudio.Corpus(clips, ["a", "b"], folds, **options)


def held(corpus, share=0.2, **options):
    return hold_out(corpus, 1, ValidationSettings(share=share, **options))


@pytest.mark.parametrize(
    ("describe", "options", "size", "by"),
    [
        (lambda i: {}, {}, 1, "clip"),
        (lambda i: {"speaker": str(i // 4)}, {}, 4, "speaker"),
        (lambda i: {"source": str(i // 4)}, {}, 4, "source"),
        (lambda i: {"speaker": str(i // 4), "source": str(i // 10)}, {}, 20, "group"),
        (
            lambda i: {"speaker": str(i // 4), "columns": {"site": str(i // 8)}},
            {"group_by": ["Site"]},
            8,
            "site",
        ),
    ],
)
def test_whole_groups_are_held_out(describe, options, size, by):
    train, validation, unit = held(corpus_of(200, describe), **options)
    assert sorted([*train, *validation]) == list(range(200))
    assert not set(train // size) & set(validation // size)
    assert (np.bincount(validation % 2).tolist(), unit) == ([20, 20], by)


def test_the_corpus_has_its_say():
    train, validation, _ = held(corpus_of(100, lambda i: {}, groups=[i // 10 for i in range(101)]))
    assert not set(train // 10) & set(validation // 10)
    own = corpus_of(9, lambda i: {}, folds={1: fedaudio.Fold(range(7), [9], [7, 8])})
    assert held(own, 0).validation.tolist() == held(own, 0.5).validation.tolist() == [7, 8]


def test_none_by_default_and_at_least_one_group_if_asked():
    corpus = corpus_of(30, lambda i: {"speaker": str(i // 10)})
    assert [len(held(corpus, share).validation) for share in (0, 0.01)] == [0, 10]


def test_what_cannot_be_held_out_is_named():
    with pytest.raises(fedaudio.UserError, match="whichever speaker"):
        held(corpus_of(10, lambda i: {"speaker": str(i % 2)}))
    with pytest.raises(fedaudio.UserError, match=r"no column stie\. Did you mean site"):
        held(corpus_of(10, lambda i: {"columns": {"site": "x"}}), group_by=["stie"])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), min_size=1), st.floats(0.01, 0.5))
def test_no_class_leaves_the_training_side(clips, share):
    groups, labels = zip(*clips, strict=True)
    chosen = choose_groups(groups, labels, share, np.random.default_rng(0))
    assert {label for group, label in clips if group not in chosen} == set(labels)
