import shutil

import numpy as np
import pytest
import soundfile
import torch

import fedaudio
from fedaudio import Clip, Corpus, Fold, Segments, UserError

CLASSES = ["low", "NA", "high"]
SPEAKERS = ["ann", "bo", "cy", "di"]


class Tones(fedaudio.Dataset):
    """Each speaker has three clips of each class. The last two speakers are the test side."""

    def load(self, root):
        clips = [
            Clip(path.stem, int(path.stem[-1]), path, speaker=path.stem.partition("-")[0])
            for path in sorted(root.glob("*.wav"))
        ]
        return Corpus(clips, CLASSES, {1: Fold(range(18), range(18, 36))}, segments=Segments(0.2, 0.1, 0.05))


class Weighty(fedaudio.Features):
    """Names a file of weights."""

    weights: str

    def files(self, data):
        return [data / self.weights]

    def extract(self, waveforms):
        return [waveform[:1600].view(-1, 10).abs() for waveform in waveforms]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    for gain, speaker in enumerate(SPEAKERS, 1):
        for take in range(9):
            times = np.arange(rng.integers(3000, 12_000)) / 22_050
            tone = np.sin(2 * np.pi * 400 * 2 ** (take % 3) * times) * (times % 0.1 < 0.05)
            samples = 0.1 * gain * (tone + rng.normal(0, 0.05, len(times)))
            soundfile.write(root / f"{speaker}-{take}-{take % 3}.wav", samples, 22_050)
    return root


@pytest.fixture
def train(root, tiny, register, tmp_path):
    register(datasets={"tones": Tones}, features={"weighty": Weighty})

    def train(**changes):
        settings = tiny | {"dataset": {"name": "tones", "root": root}}
        changes = {"federation.clients_per_round": 2, "client.lr": 0.5} | changes
        fedaudio.run(settings, set=changes, out=tmp_path, data=tmp_path, engine="reference", workers=1)
        [folder] = (tmp_path / "runs").iterdir()
        return fedaudio.RunRecord(folder)

    return train


@pytest.fixture
def files(root):
    return sorted(root.glob("*.wav"))[18:]


@pytest.mark.parametrize(
    "changes",
    [
        {"normalise": "clip", "features.step": 320},
        {"normalise": "speaker", "algorithm.name": "fedopt"},
        {"normalise": "none", "model.name": "bc_resnet"},
    ],
)
def test_the_test_files_get_the_runs_own_final_scores(train, files, changes):
    record = train(**changes)
    files = files[1::2] + files[::2]  # A speaker's files need not be together.
    labels, speakers = [int(f.stem[-1]) for f in files], [f.stem[:2] for f in files]
    model = fedaudio.load_model(record)
    table, final = model.probabilities(files, speakers), record.rounds()[-1]
    assert (list(table.columns), list(table.index)) == (CLASSES, list(map(str, files)))
    assert -np.log(table.to_numpy()[range(18), labels]).mean() == pytest.approx(final["test/loss"], rel=1e-5)
    right = np.array(model.predict(files, speakers)) == np.array(CLASSES)[labels]
    assert right.mean() == pytest.approx(final["test/accuracy"])


def test_a_copied_run_needs_neither_its_dataset_nor_other_files(train, files, register, tmp_path):
    copy = shutil.copytree(train().folder, tmp_path / "elsewhere")
    register(datasets={})
    before = torch.get_rng_state()
    model = fedaudio.load_model(str(copy))
    assert torch.equal(torch.get_rng_state(), before)
    assert model.predict(str(files[4])) == model.predict(iter(files))[4]
    assert model.predict([]) == []
    with pytest.raises(UserError, match=r"absent\.wav: No such file"):
        model.predict(tmp_path / "absent.wav")


def test_a_users_own_class_is_found_again(train, files, tmp_path):
    (tmp_path / "own_net_to_load.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, features, lengths):\n"
        "        return super().forward(features[:, 0])\n"
    )
    record = train(**{"model.name": "own_net_to_load:Net", "model.import_from": str(tmp_path)})
    model = fedaudio.load_model(record)
    assert torch.equal(fedaudio.Weights.of(model.module).parameters, record.weights().parameters)
    assert model.predict(files[0]) in CLASSES


def test_normalising_by_speaker_needs_the_speakers(train, files):
    model = fedaudio.load_model(train(normalise="speaker"))
    with pytest.raises(UserError, match="speakers="):
        model.predict(files)
    with pytest.raises(UserError, match="18 files but 2 speakers"):
        model.predict(files, ["cy", "di"])
    with pytest.warns(UserWarning, match="cy has a single file"):
        model.predict(files[0], "cy")
    both = model.probabilities(files, ["cy"] * 9 + ["di"] * 9)
    assert model.probabilities(files[:9], "cy").equals(both[:9])


def test_a_lone_frame_is_refused_as_normalising_would_erase_it(train, files):
    pooled = {"features.name": "pooled", "features.parts.mel.bands": 8, "model.name": "linear_probe"}
    model = fedaudio.load_model(train(normalise="speaker", **pooled))
    with pytest.raises(UserError, match="single frame"), pytest.warns(UserWarning):
        model.predict(files[:3], ["cy", "cy", "di"])
    assert len(model.probabilities(files[:3], "cy").drop_duplicates()) == 3


def test_the_features_weights_may_move_but_not_change(train, files, tmp_path):
    (tmp_path / "a").write_text("1")
    record = train(**{"features.name": "weighty", "features.weights": "a"})
    (tmp_path / "a").rename(tmp_path / "b")
    assert (
        fedaudio.load_model(record, data=tmp_path, set={"features.weights": "b"}).predict(files[0]) in CLASSES
    )
    (tmp_path / "a").write_text("2")
    with pytest.raises(UserError, match="weights are not those"):
        fedaudio.load_model(record, data=tmp_path)


def test_what_holds_no_usable_model_is_named(train, tmp_path):
    record = train()
    with pytest.raises(UserError, match="not a run's folder"):
        fedaudio.load_model(tmp_path)
    with pytest.raises(UserError, match="do not fit the model conv_gru"):
        fedaudio.load_model(record, set={"model.hidden": 8})
    (record.folder / "model.pt").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"model\.pt is missing or damaged"):
        fedaudio.load_model(record)
    record.note(status="diverged")
    with pytest.raises(UserError, match="its status is diverged"):
        fedaudio.load_model(record)
