import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from fedaudio import registry
from fedaudio.cli import app

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def new_plugin(name):
    return CliRunner().invoke(app, ["new-plugin", str(name)], catch_exceptions=False)


def contents(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_the_name_is_filled_in_everywhere(tmp_path):
    folder = tmp_path / "Noise-Aware"
    assert new_plugin(folder).exit_code == 0
    assert not any(
        "my" in f"{path.relative_to(folder)} {text}".lower() for path, text in contents(folder).items()
    )
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["fedaudio"] == {"noise_aware": "noise_aware"}
    offered = registry.available("algorithm", [folder / "src/noise_aware/__init__.py"])
    assert offered["noise_aware"].__name__ == "NoiseAware"


def test_nothing_is_overwritten(tmp_path):
    new_plugin(tmp_path / "idea")
    (tmp_path / "idea/README.md").write_text("mine")
    (tmp_path / "notes").write_text("mine too")
    before = contents(tmp_path)
    for name in ("idea", "notes"):
        result = new_plugin(tmp_path / name)
        assert result.exit_code == 2 and "exists already" in result.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["2fast", "my idea", "class", "none", "random", "torch", "fedavg", "a__b"])
def test_a_name_that_would_not_work_is_refused(tmp_path, name):
    assert new_plugin(tmp_path / name).exit_code == 2
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_the_wheel_holds_the_template(tmp_path):
    for name in ("fedaudio", "plugins", "benchmarks"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([*PIP, "wheel", *OFFLINE, "."], cwd=tmp_path, check=True)
    template = tmp_path / "plugins/template"
    expected = {f"fedaudio_template/{path.relative_to(template).as_posix()}" for path in contents(template)}
    assert expected <= set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())


@pytest.mark.slow
def test_a_new_plugin_installs_passes_its_tests_and_runs_its_experiment(tmp_path):
    folder, site = tmp_path / "my_idea", tmp_path / "site"
    new_plugin(folder)
    shorter = ["--set=federation.rounds=2", "--set=folds=[1]", "--set=dataset.speakers=10"]
    for command in (
        [*PIP, "install", *OFFLINE, "--target", site, "."],
        [sys.executable, "-m", "pytest"],
        [sys.executable, "-m", "fedaudio", "run", "experiment.toml", *shorter],
    ):
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    runs = pd.read_csv(folder / "results/experiment/results.csv")
    assert dict(zip(runs["algorithm.name"], runs.status, strict=True)) == dict.fromkeys(
        ("fedavg", "my_idea"), "finished"
    )
