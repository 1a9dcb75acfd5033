import os

import numpy as np
import pytest
from typer.testing import CliRunner

import fedaudio
from fedaudio.cli import app
from fedaudio.data.cache import FeatureCache
from tests.support import chunk_of

FRAMES = np.arange(25_000, dtype=np.float32).reshape(-1, 10)  # 100 kB.


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDAUDIO_CACHE", str(tmp_path))
    monkeypatch.setenv("FEDAUDIO_CACHE_GB", "0.00025")
    return FeatureCache()


def was_computed(cache, letter, keep=""):
    calls = []

    def compute():
        calls.append(letter)
        return [chunk_of([half]) for half in np.split(FRAMES, 2)]

    features = cache.get(letter * 32, 2, compute, {kept * 32 for kept in keep})
    np.testing.assert_array_equal(features.frames, FRAMES)
    return bool(calls)


def entries(cache):
    return "".join(sorted(path.name[0] for path in cache.folder.iterdir() if path.is_dir()))


def test_the_entry_used_longest_ago_makes_room(cache):
    for time, letter in enumerate("ab"):
        assert was_computed(cache, letter)
        os.utime(cache.folder / (letter * 32), (time, time))
    assert not was_computed(cache, "a")
    assert was_computed(cache, "c")
    assert entries(cache) == "ac"


def test_entries_in_use_and_strangers_files_outlast_the_cap(cache):
    cache.cap = 0
    (cache.folder / "notes").mkdir(parents=True)
    was_computed(cache, "a")
    was_computed(cache, "b", keep="a")
    assert entries(cache) == "abn"


@pytest.mark.parametrize("name", ["frames.f32", "lengths.npy", "means.npy", "variances.npy"])
@pytest.mark.parametrize("share", [0, 0.95])
def test_a_cut_off_entry_is_computed_again(cache, name, share):
    was_computed(cache, "a")
    path = cache.folder / ("a" * 32) / name
    os.truncate(path, int(path.stat().st_size * share))
    assert was_computed(cache, "a")


@pytest.mark.parametrize("name", ["frames.f32", "lengths.npy", "means.npy", "variances.npy"])
def test_an_entry_with_one_wrong_bit_is_computed_again(cache, name):
    was_computed(cache, "a")
    contents = bytearray((path := cache.folder / ("a" * 32) / name).read_bytes())
    contents[-4] ^= 1
    path.write_bytes(contents)
    assert was_computed(cache, "a")


def test_the_command_shows_the_cache_and_clears_all_that_is_not_in_use(cache):
    in_use = cache.get("a" * 32, 1, lambda: [chunk_of([FRAMES])], set())
    was_computed(cache, "b")
    assert "2 sets of features, 201.1 kB" in CliRunner().invoke(app, ["cache"]).output
    assert "Freed 100.6 kB" in CliRunner().invoke(app, ["cache", "--clear"]).output
    assert entries(cache) == "a"
    del in_use
    CliRunner().invoke(app, ["cache", "--clear"])
    assert entries(cache) == ""


def test_a_cap_that_is_no_number(monkeypatch):
    monkeypatch.setenv("FEDAUDIO_CACHE_GB", "20GB")
    with pytest.raises(fedaudio.UserError, match="FEDAUDIO_CACHE_GB"):
        FeatureCache()
