import json
import os
import socket
import struct
import subprocess
import sys

import pytest
from wandb.proto.wandb_internal_pb2 import Record

import fedaudio

# Tracks a finished run twice, as a resumed run is, and then another.
SCRIPT = """
import sys, pathlib, fedaudio
from fedaudio_builtin.trackers.wandb import WeightsAndBiases
for folder in sys.argv[1:2] + sys.argv[1:]:
    run = fedaudio.RunRecord(pathlib.Path(folder))
    WeightsAndBiases().track(run, iter(run.rounds()))
"""


def read_back(path):
    """A .wandb file is a 7-byte header and then a LevelDB log, whose first block holds whole records."""
    data, at = path.read_bytes(), 7
    assert len(data) < 32_768
    while at < len(data):
        _, length, _ = struct.unpack_from("<IHB", data, at)
        yield Record.FromString(data[at + 7 : at + 7 + length])
        at += 7 + length


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


@pytest.fixture
def tracked(tiny, tmp_path):
    def track(**environment):
        changes = {"folds": [1, 2], "dataset.root": str(tmp_path)}
        records = fedaudio.run(tiny, set=changes, out=tmp_path, workers=2).records
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            fresh = {
                name: value for name, value in os.environ.items() if not name.startswith(("WANDB_", "XDG_"))
            }
            fresh |= {
                "HOME": str(tmp_path),
                "NETRC": str(tmp_path / "netrc"),
                "WANDB_ERROR_REPORTING": "false",
            }
            fresh |= {"WANDB_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}", **environment}
            command = [sys.executable, "-c", SCRIPT, *(str(record.folder) for record in records)]
            done = subprocess.run(
                command, env=fresh, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
        assert done.returncode == 0, done.stderr
        return records, done.stderr

    return track


def test_with_no_key_each_run_is_one_offline_run_with_every_round(tracked, tmp_path):
    records, messages = tracked()
    assert not messages
    for fold, record in enumerate(records, 1):
        (path,) = record.folder.glob("wandb/offline-run-*/*.wandb")
        entries = list(read_back(path))
        history = [values(entry.history.item) for entry in entries if entry.HasField("history")]
        assert [{k: v for k, v in row.items() if not k.startswith("_")} for row in history] == record.rounds()

        run = next(entry.run for entry in entries if entry.HasField("run"))
        assert (run.run_group, values(run.config.update)["fold"]) == ("experiment: synthetic, fedavg", fold)
        assert any(entry.metric.glob_name == "*" and entry.metric.step_metric == "round" for entry in entries)
        summary = values(item for entry in entries for item in entry.summary.update)
        assert summary["final"] == record.summary()["final"]
        assert str(tmp_path).encode() not in path.read_bytes()


@pytest.mark.slow
def test_with_a_key_but_no_service_runs_are_kept_offline(tracked):
    records, messages = tracked(WANDB_API_KEY="0" * 40)
    assert messages.count("wandb sync") == 1
    assert all(len(list(record.folder.glob("wandb/offline-run-*/*.wandb"))) == 1 for record in records)
