import numpy as np
import pytest
import soundfile

import fedaudio
from fedaudio import UserError, limits
from fedaudio.experiment.table import load_table


def test_a_clip_of_over_an_hour_is_refused_but_a_span_of_it_is_read(tmp_path):
    soundfile.write(path := tmp_path / "long.wav", np.zeros(3601 * 1000, np.int16), 1000)
    with pytest.raises(UserError, match=r"long\.wav is past the limit of 3,600 seconds"):
        fedaudio.read_audio(path)
    assert len(fedaudio.read_audio(path, (3000, 3001))) == 16_000


def test_classes():
    clips, folds = [fedaudio.Clip("a", 0), fedaudio.Clip("b", 1)], {1: fedaudio.Fold([0], [1])}
    fedaudio.Corpus(clips, list(map(str, range(2000))), folds)
    with pytest.raises(UserError, match="2,001 is past the limit of 2,000 classes"):
        fedaudio.Corpus(clips, list(map(str, range(2001))), folds)


def test_clients(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CLIENTS", limits.CLIENTS._replace(most=7))
    with pytest.raises(UserError, match="8 is past the limit of 7 clients"):
        fedaudio.run(tiny, out=tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": list(range(2001)), "folds": [1, 2, 3, 4, 5]}, "10,005 runs, is past the limit of 10,000"),
        ({"federation.rounds": 10**9}, "less than or equal to 10000000"),
        ({"dataset.speakers": 100_000, "dataset.clips_per_speaker": 10_000}, "past the limit of 5,000,000"),
    ],
)
def test_a_sweep_too_large_is_refused_before_anything_is_written(tiny, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        fedaudio.run(tiny, set=changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def chain(folder, length, body=""):
    for number in range(length):
        (folder / f"{number}.toml").write_text(
            f'extends = "{number + 1}.toml"\n' * (number + 1 < length) + body
        )
    return folder / "0.toml"


def test_the_depth_of_extends(tmp_path):
    assert len(load_table(chain(tmp_path, 32)).cells) == 1
    with pytest.raises(UserError, match="past the limit of 32 files"):
        load_table(chain(tmp_path, 33))


def test_cells_that_multiply_into_billions(tmp_path):
    with pytest.raises(UserError, match="past the limit of 2,000 cells"):
        load_table(chain(tmp_path, 10, "cells = [" + "{}, " * 10 + "]"))


def test_nesting_without_end(tmp_path):
    with pytest.raises(UserError, match="not valid TOML"):
        load_table(chain(tmp_path, 1, "seeds = " + "[" * 100_000))
