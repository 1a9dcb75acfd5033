import importlib
import json
import sys

import pandas as pd
import pytest
import torch

import fedaudio
from fedaudio.orchestrator import Orchestrator
from fedaudio.sweep import execution
from tests.support import checkpoint, without_times


def test_what_a_run_leaves(run):
    results = run({"noise.label_errors": {"ratio": 0.3, "sparsity": 0.3}})
    (record,) = results.records
    lines = [json.loads(line) for line in (record.folder / "metrics.jsonl").read_text().splitlines()]
    assert [line["round"] for line in lines] == [1, 2, 3, 4]
    assert set(lines[0]) == {"round", "seconds", "train/loss", "communication/updates", "communication/bytes"}
    assert set(lines[1]) - set(lines[0]) == {"test/loss", "test/accuracy", "test/f1"}
    assert sorted(line["seconds"] for line in lines) == [line["seconds"] for line in lines]
    assert checkpoint(record)["round"] == 4

    facts = record.facts()
    assert (facts["synthetic"], facts["engine"], facts["clients"]) == (True, "processes", 8)
    assert facts["noise"]["label_errors"]["sparsity"] == pytest.approx(2 / 6)
    row = pd.read_csv(results.out / "results.csv").iloc[0]
    scores = [lines[1]["test/accuracy"], lines[3]["test/accuracy"]]
    assert [row.final, row.best, row.last10] == pytest.approx([scores[1], max(scores), sum(scores) / 2])


def test_its_config_names_the_same_run_which_is_not_repeated(run, monkeypatch):
    first = run({"noise.awgn.snr_db": 5})
    monkeypatch.setattr(Orchestrator, "run_round", None)
    again = fedaudio.run(first.records[0].folder / "config.toml", out=first.out, workers=2)
    assert again.records == first.records
    assert again.ok
    assert first.records[0].config()["trackers"] == {"wandb": False}


def test_changed_settings_never_overwrite_a_run(run):
    records = [run(changes).records[0] for changes in ({}, {"client.lr": 0.11}, {"dataset.seed": 1})]
    assert len(set(records)) == len(pd.read_csv(records[0].folder.parents[1] / "results.csv")) == 3


@pytest.mark.parametrize("algorithm", ["fedopt", "centralized"])
def test_an_interrupted_run_continues_to_the_same_result(run, monkeypatch, algorithm):
    settings = {"algorithm.name": algorithm, "client.momentum": 0.5}
    whole, run_round, seen = run(settings, "whole").records[0], Orchestrator.run_round, []

    def stop_in_round_four(self, number):
        seen.append(number)
        # Round 3 is recorded, but not checkpointed.
        monkeypatch.setattr(execution, "CHECKPOINT_SECONDS", 0 if number <= 2 else 1000)
        if seen == [1, 2, 3, 4]:
            raise KeyboardInterrupt
        return run_round(self, number)

    monkeypatch.setattr(Orchestrator, "run_round", stop_in_round_four)
    with pytest.raises(KeyboardInterrupt):
        run(settings)
    with (whole.folder.parents[2] / "out/runs" / whole.id / "metrics.jsonl").open("a") as file:
        file.write('{"round": 4, "seco')
    resumed = run(settings).records[0]
    assert seen == [1, 2, 3, 4, 3, 4]
    assert without_times(resumed) == without_times(whole)
    assert torch.equal(checkpoint(resumed)["parameters"], checkpoint(whole)["parameters"])


class Broken(fedaudio.Aggregator):
    def aggregate(self, updates, weights, rng):
        raise ZeroDivisionError("oops")


def test_the_sweep_goes_on_after_a_divergence_and_a_failure(tiny, tmp_path, register, capsys):
    register(aggregators={"broken": Broken})
    cells = [{"client": {"lr": 1e30}}, {"aggregator": {"name": "broken"}}, {}]
    results = fedaudio.run(tiny | {"cells": cells}, out=tmp_path, workers=2)
    assert results.runs.status.tolist() == ["diverged", "failed", "finished"]
    assert results.runs.final.isna().tolist() == [True, True, False]
    assert not results.ok
    assert "round" in results.records[0].facts()["message"]
    assert "ZeroDivisionError" in (results.records[1].folder / "error.txt").read_text()
    assert "Traceback" not in capsys.readouterr().err


def test_trackers_get_every_round_and_their_failure_stops_nothing(run, register, capsys):
    got = []

    class Listener(fedaudio.Tracker):
        def track(self, run, rounds):
            got.extend([*rounds, run.summary()["status"]])

    class Clumsy(fedaudio.Tracker):
        def track(self, run, rounds):
            raise OSError("no route")

    register(trackers={"listener": Listener, "clumsy": Clumsy})
    results = run({"trackers.clumsy": True, "trackers.listener": True})
    assert got == [*results.records[0].rounds(), "finished"]
    assert "clumsy failed" in capsys.readouterr().err


@pytest.mark.slow
def test_a_plugin_that_is_edited_and_reloaded_runs_as_it_now_is(run, register, tmp_path, monkeypatch):
    source = "import fedaudio, torch\nclass Flat(fedaudio.Features):\n"
    source += "    def extract(self, waveforms): return [torch.ones(8, {}) for _ in waveforms]\n"
    monkeypatch.syspath_prepend(tmp_path)
    sizes = []
    for width in 3, 13:
        (tmp_path / "flat_features.py").write_text(source.format(width))
        sys.modules.pop("flat_features", None)
        register(features={"flat": importlib.import_module("flat_features").Flat})
        (record,) = run({"features.name": "flat"}).records
        sizes.append(len(checkpoint(record)["parameters"]))
    assert sizes[1] - sizes[0] == 10 * 3 * 8  # Ten more inputs, three taps, eight outputs.
    assert len(list(tmp_path.glob("out/runs/*"))) == 2
    assert pd.read_csv(tmp_path / "out/results.csv").run.tolist() == [record.id]


@pytest.mark.slow
def test_an_edit_in_mid_sweep_does_not_file_old_features_under_the_new_code(
    tiny, register, tmp_path, monkeypatch
):
    source = "import fedaudio\nclass Gain(fedaudio.Noise):\n"
    source += "    def corrupt_audio(self, waveform, rng): return waveform * {}\n"
    path, run_round = tmp_path / "gain_noise.py", Orchestrator.run_round
    path.write_text(source.format(1))
    monkeypatch.syspath_prepend(tmp_path)

    def edit_and_run(self, number):
        path.write_text(source.format(0.001))
        return run_round(self, number)

    def losses():
        sys.modules.pop("gain_noise", None)
        register(noise_models={"gain": importlib.import_module("gain_noise").Gain})
        changes = {"noise.gain": True, "seeds": [0, 1], "normalise": "none", "federation.rounds": 1}
        return [
            r.rounds()[0]["train/loss"]
            for r in fedaudio.run(tiny, set=changes, out=tmp_path, workers=2).records
        ]

    monkeypatch.setattr(Orchestrator, "run_round", edit_and_run)
    assert all(old != new for old, new in zip(losses(), losses(), strict=True))
