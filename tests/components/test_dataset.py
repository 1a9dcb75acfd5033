import numpy as np
import pytest
import soundfile

from fedaudio import Clip, Dataset, Unavailable, UserError


class Birds(Dataset):
    folder = "Bird-Song"
    landmarks = ("calls/*.wav",)
    how_to_get = "Ask the birds."

    def load(self, root):
        raise NotImplementedError


class Generated(Birds):
    landmarks = ()


def copy_at(folder):
    (folder / "calls").mkdir(parents=True)
    (folder / "calls" / "a.wav").touch()
    return folder


@pytest.mark.parametrize("place", ["Bird-Song", "birdsong", "mini_bird_song_v2", "BirdSong/a/b", "."])
def test_a_corpus_is_found_in_the_data_folder(tmp_path, place):
    copy = copy_at(tmp_path / place)
    assert Birds().find(tmp_path) == copy


@pytest.mark.parametrize("place", [".", "any name", "données [1]/b"])
def test_a_root_may_be_too_high(tmp_path, place):
    copy = copy_at(tmp_path / "root [é]" / place)
    copy_at(tmp_path / "Bird-Song")
    assert Birds(root=tmp_path / "root [é]").find(tmp_path) == copy


def test_a_root_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    copy = copy_at(tmp_path / "birds")
    assert Birds(root="~/birds").find(tmp_path / "data") == copy


def test_lookalikes_are_passed_over(tmp_path):
    copy = copy_at(tmp_path / "Bird-Song" / "v1")
    for decoy in ("Bird-Song/__MACOSX", "Bird-Song/.trash", "Bird-Song/v1/old", ".Bird-Song.part", "frogs"):
        copy_at(tmp_path / decoy)
    (tmp_path / "Bird-Song-lists").mkdir()
    (tmp_path / "Bird-Song.tar.gz").touch()
    assert Birds().find(tmp_path) == copy


def test_two_copies_are_not_chosen_between(tmp_path):
    copy_at(tmp_path / "birdsong1")
    copy_at(tmp_path / "birdsong2")
    with pytest.raises(UserError, match=r"dataset\.root:\n.*birdsong1\n.*birdsong2"):
        Birds().find(tmp_path)


def test_the_usual_name_comes_before_a_miniature(tmp_path):
    copy_at(tmp_path / "a_little_bird_song")
    copy = copy_at(tmp_path / "Bird-Song")
    assert Birds().find(tmp_path) == copy


def test_a_link_is_not_a_second_copy(tmp_path):
    copy = copy_at(tmp_path / "birdsong_v2")
    (tmp_path / "Bird-Song").symlink_to(copy)
    assert Birds().find(tmp_path).resolve() == copy.resolve()


def test_a_missing_corpus_says_where_it_belongs_and_how_to_get_it(tmp_path):
    with pytest.raises(Unavailable, match=r"absent/Bird-Song, .* does not exist\. Ask the birds\."):
        Birds().find(tmp_path / "absent")


def test_a_wrong_root_does_not_fall_back_on_the_data_folder(tmp_path):
    copy_at(tmp_path / "Bird-Song")
    with pytest.raises(Unavailable, match="misspelt"):
        Birds(root=tmp_path / "misspelt").find(tmp_path)


def test_without_landmarks_nothing_is_searched(tmp_path):
    assert Generated().find(tmp_path) == tmp_path / "Bird-Song"
    assert Generated(root=tmp_path / "a").find(tmp_path) == tmp_path / "a"


def test_read_takes_the_span_of_the_clip(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.repeat([0.25, 0.5], 16_000), 16_000)
    assert Birds().read(Clip("a", 0, tmp_path / "a.wav", span=(1, 1.5))).tolist() == [0.5] * 8000


def test_a_clip_without_a_path_needs_its_own_reader():
    with pytest.raises(UserError, match="must override `read`"):
        Birds().read(Clip("a", 0))
