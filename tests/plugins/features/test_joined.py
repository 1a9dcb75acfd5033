import pickle

import pytest
import torch

import fedaudio
from fedaudio.components.base import identity
from fedaudio.experiment.table import load_table
from fedaudio_builtin.features import Apc, Joined, Mel, Mfcc, Pretrained


class Counter(fedaudio.Features):
    """Each frame holds its own number."""

    rate: float
    frames: int

    @property
    def frames_per_second(self):
        return self.rate

    def extract(self, waveforms):
        return [torch.arange(self.frames)[:, None].numpy() for _ in waveforms]


def joined(*parts):
    return Joined(parts={str(number): part for number, part in enumerate(parts)})


def features_of(path, text):
    path.write_text(f'features.name = "joined"\n{text}')
    return load_table(path).cells[0].experiment.features


def test_parts_stand_side_by_side_in_order():
    waveform = torch.randn(1600, generator=torch.Generator().manual_seed(0))
    parts = Mfcc(), Mel(bands=20)
    [features] = pickle.loads(pickle.dumps(joined(*parts))).extract([waveform])
    assert torch.equal(features, torch.cat([part.extract([waveform])[0] for part in parts], dim=1))


def test_slower_and_shorter_parts_repeat_frames():
    shapes = [(50, 3), (100, 5), (100, 7), (100 / 3, 9)]
    features = joined(*(Counter(rate=rate, frames=frames) for rate, frames in shapes))
    assert features.frames_per_second == 100
    assert features.extract([torch.zeros(1)])[0].T.tolist() == [
        [0, 0, 1, 1, 2, 2, 2],
        [0, 1, 2, 3, 4, 4, 4],
        [0, 1, 2, 3, 4, 5, 6],
        [0, 0, 0, 1, 1, 1, 2],
    ]


def test_every_parts_weights_are_fetched_once_and_listed(tmp_path):
    class Weighty(Counter):
        def files(self, data):
            return [data / str(self.frames)]

    features = joined(Apc(), Mel(), Pretrained(layer=1), Pretrained(layer=2))
    assert [each.title for each in features.downloads()] == ["APC weights", "openai/whisper-base"]
    features = joined(Weighty(rate=1, frames=1), Mel(), Weighty(rate=1, frames=2))
    assert features.files(tmp_path) == [tmp_path / "1", tmp_path / "2"]


def test_the_key_follows_each_parts_options_code_and_place():
    class Other(Mel):
        pass

    variants = [(Mel(), Mfcc()), (Mfcc(), Mel()), (Mel(bands=20), Mfcc()), (Other(), Mfcc())]
    assert len({identity(joined(*parts)) for parts in variants}) == 4
    assert identity(joined(Apc(checkpoint="here"))) == identity(joined(Apc(checkpoint="there")))


def test_parts_are_tables_of_a_file(tmp_path):
    text = 'features.parts.mel.bands = 20\nfeatures.parts.apc.checkpoint = "a.ckpt"'
    parts = features_of(tmp_path / "a.toml", text).parts
    assert list(parts.items()) == [("mel", Mel(bands=20)), ("apc", Apc(checkpoint=tmp_path / "a.ckpt"))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("features.parts.mel.band = 20", r"features\.parts\.mel\.band: .*Did you mean bands"),
        ("features.parts.pich = true", "Did you mean pitch"),
        ("", r"features\.parts"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(fedaudio.UserError, match=message):
        features_of(tmp_path / "a.toml", text)
