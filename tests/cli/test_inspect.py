import csv

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from fedaudio.cli import app


@pytest.fixture
def inspect(tmp_path):
    """Speaker =ann is on both sides, and no dog is tested."""
    rows = ["cat,=ann,train", "dog,=ann,train", "cat,bob,train", "dog,bob,train", "cat,=ann,test"]
    for i in range(len(rows)):
        soundfile.write(tmp_path / f"{i}.wav", 0.9 * np.sin(np.arange(3000) * (i + 1) / 10), 16000)
    lines = ["path,label,speaker,split", *(f"{i}.wav,{row}" for i, row in enumerate(rows))]
    (tmp_path / "clips.csv").write_text("\n".join(lines))

    def invoke(text="", *arguments):
        head = 'dataset = { name = "manifest", path = "clips.csv" }\n'
        (tmp_path / "mine.toml").write_text(head + text)
        command = ["inspect", str(tmp_path / "mine.toml"), "--out", str(tmp_path / "out"), *arguments]
        result = CliRunner().invoke(app, [*command, "--data", str(tmp_path)], catch_exceptions=False)
        return result.exit_code, " ".join(result.output.split())

    return invoke


def test_it_shows_and_writes_everything_and_needs_no_weights(inspect, tmp_path):
    out = tmp_path / "out"
    code, text = inspect(
        'features.name = "apc"\nnoise.awgn.snr_db = "50% at -3"\nnoise.label_errors.ratio = 1'
    )
    assert code == 0
    assert "Clients: 2, of which 1 a round. Clips each: 2 to 2" in text
    assert "Fold 1: the training and test sides share 1 speaker (=ann)." in text
    assert "Fold 1: the test side lacks 1 class (dog)." in text
    for name in "sizes", "classes", "label_errors", "spectrogram":
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    clean, noisy = (soundfile.read(out / f"{name}.wav")[0] for name in ("clean", "noisy"))
    assert 10 * np.log10(np.sum(clean**2) / np.sum((noisy - clean) ** 2)) == pytest.approx(-3, abs=0.01)
    clients = list(csv.DictReader((out / "clients.csv").read_text().splitlines()))
    assert [(row["Name"], row["Wrong labels"]) for row in clients] == [("'=ann", "1.0"), ("bob", "1.0")]
    assert sorted(row["awgn.snr_db"] for row in clients) == ["", "-3"]


def test_cells_that_differ_only_in_training_are_shown_once(inspect, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "noisy.wav").touch()
    code, text = inspect("cells = [{ client.lr = 0.1 }, { client.lr = 0.2 }]")
    assert (code, text.count("Clients: 2")) == (0, 1)
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"clients.csv", "sizes.png", "classes.png", "spectrogram.png", "clean.wav"}


def test_mistakes_are_messages(inspect, tmp_path):
    code, text = inspect("", "--clip", "nine")
    assert code == 2
    assert "has no clip nine" in text
    (tmp_path / "clips.csv").write_text(
        "path,label,speaker,split\n0.wav,a,x,train\n1.wav,b,y,train\n2.wav,a,z,test"
    )
    code, text = inspect('normalise = "speaker"')
    assert code == 1
    assert "would erase what is to be learnt" in text
