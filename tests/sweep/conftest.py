import sys

import pytest
import tomli_w

import fedaudio


@pytest.fixture
def run(tiny, tmp_path):
    def start(changes=None, out="out", **options):
        return fedaudio.run(tiny, set=changes, out=tmp_path / out, **{"workers": 2} | options)

    return start


@pytest.fixture
def command(tiny, tmp_path):
    (tmp_path / "tiny.toml").write_text(tomli_w.dumps(tiny))
    return [sys.executable, "-m", "fedaudio", "run", str(tmp_path / "tiny.toml")]


@pytest.fixture
def rounds_run(monkeypatch):
    """The number of each round that is trained in this process."""
    from fedaudio.orchestrator import Orchestrator

    numbers, run_round = [], Orchestrator.run_round
    monkeypatch.setattr(Orchestrator, "run_round", lambda self, n: numbers.append(n) or run_round(self, n))
    return numbers
