"""The shipped experiments, on synthetic and on real audio."""

import pytest

import fedaudio

pytestmark = pytest.mark.slow

QUIET = {"trackers.wandb": False}


def test_noise_and_wrong_labels_visibly_hurt_in_the_quickstart(tmp_path):
    clean, *corrupted = fedaudio.run("quickstart", set=QUIET, out=tmp_path).outcomes
    for fold, score in clean.scores("last10").items():
        assert score > 0.65
        assert all(outcome.scores("last10")[fold] < score - 0.05 for outcome in corrupted)


@pytest.mark.parametrize(("table", "cells"), [("table3", 26), ("table4", 16), ("table5", 16)])
def test_every_cell_of_a_demo_runs(table, cells, tmp_path):
    results = fedaudio.run(table, demo=True, set=QUIET | {"federation.rounds": 2}, out=tmp_path)
    assert results.ok
    assert len(results.outcomes) == cells
    assert results.runs.synthetic.all()
    assert "SYNTHETIC" in str(results)
    assert "Paper" not in str(results)


def test_table_4_runs_with_real_background_noise(real_data, tmp_path):
    settings = QUIET | {"federation.rounds": 2}
    results = fedaudio.run("background_noise", demo=True, set=settings, data=real_data, out=tmp_path)
    assert results.ok
    assert set(results.runs["noise.background.snr_db"].dropna()) == {10, 20, 30}


SPEECH = {"seeds": [0]}
URBAN = {"folds": [1], "partitioner.clients": 10, "federation.clients_per_round": 2}
CENTRAL = {"algorithm.name": "centralized"}


@pytest.mark.parametrize(
    ("name", "changes", "rounds", "chance"),
    [
        ("speech_commands", SPEECH | {"algorithm.name": "fedopt", "client.lr": 0.05}, 60, 1 / 8),
        ("speech_commands", SPEECH | CENTRAL, 5, 1 / 8),
        ("urbansound8k", URBAN, 80, 1 / 10),
        ("urbansound8k", URBAN | CENTRAL, 5, 1 / 10),
    ],
)
def test_real_audio_is_learnt(name, changes, rounds, chance, real_data, tmp_path):
    settings = QUIET | changes | {"federation.rounds": rounds}
    assert fedaudio.run(name, set=settings, data=real_data, out=tmp_path).runs.best[0] > 2.5 * chance
