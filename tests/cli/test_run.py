import csv
import re
import subprocess
import sys

import pytest
import tomli_w
from typer.testing import CliRunner

import fedaudio
from fedaudio.cli import app
from fedaudio.sweep import api


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`fedaudio run` in an empty folder with no corpora. A mapping is saved as mine.toml first."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDAUDIO_DATA", str(tmp_path / "corpora"))

    def invoke(experiment, options=""):
        if isinstance(experiment, dict):
            (tmp_path / "mine.toml").write_text(tomli_w.dumps(experiment), encoding="utf-8")
            experiment = "mine.toml"
        arguments = [
            "run",
            experiment,
            "--engine",
            "reference",
            "--workers",
            "1",
            "--no-report",
            *options.split(),
        ]
        return CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "200"})

    return invoke


def test_help_imports_no_torch():
    script = (
        "import sys; from fedaudio.cli import app; app(['run', '--help'], standalone_mode=False);"
        "sys.exit('torch' in sys.modules)"
    )
    assert b"Usage" in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        ({"clinet": {}}, "", "mine.toml: clinet: no such key. Did you mean client?"),
        ("absent.toml", "", "absent.toml is neither a file nor"),
        (".", "", "neither a file nor"),
        ({}, "--set client.lr", "--set takes KEY=VALUE"),
        ({}, "--where =1", "--where takes KEY=VALUE"),
        ({}, "--set [/]=1", "--set: [/]: no such key"),
        ({}, "--device gpu", "no device named gpu"),
        ({}, "--set folds=[6]", "There is no fold 6"),
        ({}, "--set federation.clients_per_round=49", "there are 48 clients"),
    ],
)
def test_bad_input_ends_with_a_message_before_any_work(run, tmp_path, experiment, options, message):
    result = run(experiment, options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "results").exists()


def test_with_no_corpus_at_all_it_fails_and_points_to_the_demo(run):
    result = run("table4", "--data ~nobody-at-all/corpora")
    assert result.exit_code == 2
    assert all(word in result.stderr for word in ("--demo", "--data", "iemocap:", "urbansound8k:"))


def test_a_missing_corpus_is_marked_and_stops_no_other(run, tiny, tmp_path):
    result = run({"cells": [{"extends": "iemocap"}, tiny]}, "--set federation.rounds=1")
    assert result.exit_code == 0
    assert re.search(r"fedavg †? +missing", result.stdout) and "Not run: Not found" in result.stdout
    assert "SYNTHETIC" in result.stdout
    (row,) = csv.DictReader((tmp_path / "results/mine/results.csv").read_text().splitlines())
    assert (row["dataset"], row["status"]) == ("synthetic", "finished")


def test_a_cell_that_cannot_run_stops_no_other_but_fails_the_command(run, tiny, tmp_path):
    result = run(tiny | {"cells": [{"federation": {"clients_per_round": 99}}, {}]}, "--out there")
    assert result.exit_code == 1
    assert "there are 8 clients" in result.stdout
    assert len(list(tmp_path.glob("there/runs/*"))) == 1


def test_an_interrupt_says_how_to_go_on(run, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(api, "run", interrupted)
    result = run("quickstart")
    assert result.exit_code == 130 and "same command continues" in result.stderr


def test_a_dry_run_lists_the_picked_runs_and_writes_nothing(run, tmp_path):
    where = "--where noise.awgn.snr_db=10 --where noise.awgn.snr_db=30"
    result = run("table4", f"--dry-run --demo --only crema_d {where} --set seeds=[4,5] --set folds=[3]")
    assert result.exit_code == 0
    assert re.findall(r"^(.*?) +3 +4 5 .* yes$", result.stdout, re.M) == [
        "baseline",
        "SNR 10 dB",
        "SNR 30 dB",
    ]
    assert "3 of 3 settings, 6 runs." in result.stdout
    assert not any(tmp_path.iterdir())


def test_a_dry_run_passes_with_missing_corpora_and_fails_with_wrong_settings(run):
    missing, wrong = run("table3", "--dry-run"), run({"folds": [6]}, "--dry-run")
    assert missing.exit_code == 0 and "0 of 26 settings" in missing.stdout
    assert wrong.exit_code == 1 and "Not ready: There is no fold 6" in wrong.stdout


def test_a_dry_run_refuses_a_wrong_engine_but_needs_no_gpu(run):
    wrong = run("quickstart", "--dry-run --engine nope")
    assert wrong.exit_code == 2 and "There is no engine named nope" in wrong.stderr
    assert run("quickstart", "--dry-run --device cuda").exit_code == 0


def test_a_row_that_set_makes_the_same_as_its_baseline_is_pointed_out(run):
    options = "--dry-run --demo --only crema_d --where noise.awgn.snr_db=10"
    assert "same settings" not in run("table4", options).stderr
    warned = run("table4", f"{options} --set noise.awgn.snr_db=5").stderr
    assert "SNR 5 dB has the same settings as its baseline" in warned


def test_a_corpus_that_cannot_be_opened_stops_no_other(run, register):
    class Locked(fedaudio.Dataset):
        def load(self, root):
            raise PermissionError(13, "Permission denied", "clips.csv")

    register(datasets={"locked": Locked})
    result = run({"cells": [{"dataset": {"name": "locked"}}, {}]}, "--dry-run")
    assert "Permission denied: 'clips.csv'" in result.stdout and "1 of 2 settings" in result.stdout


def test_a_dry_run_finds_the_real_corpora(run, real_data, monkeypatch):
    monkeypatch.setenv("FEDAUDIO_DATA", str(real_data))
    result = run("table5", "--dry-run --only crema_d --set features.name=mel")
    assert "4,798 clips, 4 classes." in result.stdout and "4 of 4 settings, 20 runs." in result.stdout


def test_an_output_that_cannot_hold_a_label_still_gets_the_table(tmp_path):
    result = CliRunner(charset="ascii").invoke(
        app, ["run", "table3", "--data", str(tmp_path), "--dry-run"], env={"COLUMNS": "200"}
    )
    assert result.exit_code == 0 and "fedavg, ? 0.5, 10 a round" in result.stdout
