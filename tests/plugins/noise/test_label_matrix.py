import numpy as np
import pytest
from numpy.random import default_rng
from pydantic import ValidationError
from sklearn.metrics import confusion_matrix

import fedaudio
from fedaudio_builtin.noise.label_matrix import LabelMatrix

MATRIX = ((0.7, 0.3, 0), (0, 1, 0), (0.25, 0.25, 0.5))


def fitted(classes=("sad", "NA", "angry"), **options):
    clips = [fedaudio.Clip(name, 0) for name in "ab"]
    return LabelMatrix(**options).for_corpus(fedaudio.Corpus(clips, classes, {1: fedaudio.Fold([0], [1])}))


def read(tmp_path, text, **options):
    (tmp_path / "m.csv").write_bytes(text.encode())
    return fitted(path=tmp_path / "m.csv", **options).matrix


@pytest.mark.parametrize("strength", [0, 0.4, 1])
def test_labels_follow_the_matrix(strength):
    labels = np.arange(60_000) % 3
    noisy = fitted(matrix=MATRIX, strength=strength).corrupt_labels(labels, 3, default_rng(0))
    expected = strength * np.array(MATRIX) + (1 - strength) * np.eye(3)
    measured = confusion_matrix(labels, noisy, normalize="true")
    np.testing.assert_allclose(measured, expected, atol=0.015)
    assert not measured[expected == 0].any()


@pytest.mark.parametrize(
    "text",
    [
        "true,sad,NA,angry\nsad,0.7,0.3,0\nNA,0,1,0\nangry,0.25,0.25,0.5\n",
        ",angry,sad,NA\nNA,0,0,1\nangry,.5,.25,.25\nsad,0,.7,.3",
        "\ufeffMy matrix;;;\r\n\r\n;Sad;na;ANGRY\r\nSad;0,7;0,3;\r\n;;;\r\nNA;;1;\r\nangry;0,25;0,25;0,5\r\n",
        "true \\ given\tsad\tNA\tangry\nsad\t70%\t30%\t0%\nNA\t0\t100 %\t0\nangry\t25%\t25%\t50%\n",
    ],
)
def test_a_file_is_matched_by_name_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == MATRIX


def test_classes_named_by_numbers(tmp_path):
    assert read(tmp_path, ",0,1\n0,0,1\n1,0,1\n", classes=("0", "1")) == ((0, 1), (0, 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0\n0,1", "no row names the columns"),
        (",a,b\na,1,0", "no row for b"),
        (",a,b\na,1,0\na,1,0", "line 3: 'a' should be"),
        ("true,a,b,c\na,1,0,0\nb,0,1,0", "no class c"),
        (",a,b,c\na,1,0,0\nb,0,1,0\nc,0,0,1", "no class c"),
        (",a,b\na,9,1\nb,0,1", "line 2: '9' is not a chance"),
        (",a,b\na,nan,1\nb,0,1", "'nan' is not a chance"),
        (",a,b\na,0.8,0\nb,0.2,1", "row of a add up to 0.8, not 1. The columns do"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    with pytest.raises(fedaudio.UserError, match=message):
        read(tmp_path, text, classes=("a", "b"))


def test_rounded_rows_pass_and_other_shapes_do_not():
    noise = fitted(matrix=[[0.33] * 3] * 3)
    assert set(noise.corrupt_labels(np.zeros(1000, int), 3, default_rng(0))) == {0, 1, 2}
    with pytest.raises(fedaudio.UserError, match="3 rows of 3, for sad, NA, angry"):
        fitted(matrix=[[1, 0], [0, 1]])
    with pytest.raises(ValidationError, match="either path or matrix"):
        LabelMatrix()
