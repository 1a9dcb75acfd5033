import pytest
from numpy.random import default_rng

from fedaudio import Clip, UserError
from fedaudio_builtin.partitioners.speaker import BySpeaker


def spoken_by(*speakers):
    return [Clip(f"clip{i}", label=0, speaker=speaker) for i, speaker in enumerate(speakers)]


def test_each_speaker_is_a_client():
    assert BySpeaker().assign(spoken_by("007", "7", "007"), default_rng(0)) == ["007", "7", "007"]


@pytest.mark.parametrize("missing", [None, ""])
def test_clips_without_a_speaker_give_the_way_on(missing):
    with pytest.raises(UserError, match=r"1 of 3 .* clip1\. .*partitioner\.name=iid"):
        BySpeaker().assign(spoken_by("a", missing, "b"), default_rng(0))
