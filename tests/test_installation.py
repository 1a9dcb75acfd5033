"""As a user installs it: in a new environment outside the checkout, with no extra."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]
SCRIPT = """
import functools, importlib.util, multiprocessing
multiprocessing.set_start_method("spawn")
import fedaudio
assert not any(map(importlib.util.find_spec, ["dp_accounting", "ray", "transformers", "triton"]))

@functools.cache
def gain():
    return 0.5

class Quiet(fedaudio.Noise):
    def corrupt_audio(self, waveform, rng):
        return waveform * gain()

class Plugin:
    @staticmethod
    @fedaudio.hookimpl
    def fedaudio_noise_models():
        return {"quiet": Quiet}

fedaudio.register(Plugin)
print("once")
small = {"folds": [1], "dataset.speakers": 10, "federation.rounds": 2, "noise.quiet": True}
for engine in "processes", "cohort":
    assert fedaudio.run({}, set=small, out=engine, engine=engine, report=False).ok
"""


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command of the new environment, in a folder of its own."""
    home = tmp_path_factory.mktemp("installation")
    subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)
    own = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "FEDAUDIO_REPORT")}

    def call(program, *arguments, folder=home, input=None):
        command = [home / "venv/bin" / program, *arguments]
        done = subprocess.run(command, cwd=folder, env=own, input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    yield call
    shutil.rmtree(home)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, shell, tmp_path_factory):
    """The commit that is checked out. The two share an environment, since torch takes minutes."""
    source = f"git+{CHECKOUT.as_uri()}"
    if request.param == "wheel":
        shell("pip", "wheel", "--no-deps", "--wheel-dir", wheels := tmp_path_factory.mktemp("wheels"), source)
        (source,) = wheels.glob("*.whl")
    shell("pip", "uninstall", "--yes", "fedaudio")
    shell("pip", "install", source)
    shell("pip", "uninstall", "--yes", "triton")
    return shell


def test_the_quickstart_and_a_demo_run(installed, tmp_path):
    for arguments, name in (["quickstart"], "quickstart"), (["table4", "--demo"], "table4-demo"):
        printed = installed("fedaudio", "run", *arguments, "--set=federation.rounds=2", folder=tmp_path)
        assert "SYNTHETIC" in printed
        assert (tmp_path / "results" / name / "report/index.html").exists()
    assert "ours" in installed("fedaudio", "run", "recipes", "--demo", "--dry-run", folder=tmp_path)
    installed("fedaudio", "new-plugin", "my-idea", folder=tmp_path)
    assert (tmp_path / "my-idea/pyproject.toml").exists()


def test_a_script_with_no_main_guard(installed, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert installed("python", "script.py", folder=tmp_path).count("once") == 1


def test_a_notebook(installed, tmp_path):
    installed("pip", "install", "nbclient", "ipykernel")
    execute = (
        "import nbclient, nbformat.v4 as v4, sys; "
        "book = v4.new_notebook(cells=[v4.new_code_cell(sys.stdin.read())]); "
        "nbclient.NotebookClient(book, kernel_name='python3').execute()"
    )
    installed("python", "-c", execute, folder=tmp_path, input=SCRIPT)
    assert (tmp_path / "processes/results.csv").exists()
