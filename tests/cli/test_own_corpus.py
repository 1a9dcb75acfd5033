"""docs/own-corpus.md, done as it is written."""

import itertools
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from typer.testing import CliRunner

from fedaudio.cli import app
from fedaudio_builtin.datasets.folder import Folder

PAGE = (Path(__file__).parents[2] / "docs/own-corpus.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_from_a_folder_of_recordings_to_a_table_in_under_15_lines(tmp_path, monkeypatch):
    experiment, command = (re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("toml", "sh"))
    assert len((experiment + command).splitlines()) < 15
    rng, time = np.random.default_rng(0), np.arange(3200) / 16_000
    for (word, glide), speaker, take in itertools.product({"yes": 1, "no": -1}.items(), "abcde", range(3)):
        path = tmp_path / "recordings" / word / f"{speaker}_{take}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        cycles = rng.uniform(1900, 2100) * time + glide * 4000 * time**2
        soundfile.write(path, np.sin(2 * np.pi * cycles) / 2 + rng.normal(0, 0.01, len(time)), 16_000)
    (tmp_path / "mine.toml").write_text(experiment)
    monkeypatch.chdir(tmp_path)
    quickly = "--engine reference --workers 1 --no-report"
    result = CliRunner().invoke(app, shlex.split(f"{command} {quickly}")[1:], catch_exceptions=False)
    assert result.exit_code == 0 and re.search(r"^fedavg +5\b", result.stdout, re.MULTILINE)
    runs = pd.read_csv("results/mine/results.csv")
    assert sorted(runs.fold) == [1, 2, 3, 4, 5] and runs.final.mean() > 0.9


@pytest.mark.parametrize(("name", "pattern"), re.findall(r"^\| `(\S+\.wav)` \| `'(.+)'` \|$", PAGE, re.M))
def test_each_pattern_fits_its_example(tmp_path, name, pattern):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    (entry,) = Folder(root=tmp_path, pattern=pattern).entries(tmp_path)
    assert entry.cells["label"] in ("7", "yes") and entry.cells.get("speaker", "anna") == "anna"
