import json
import os
import socket
import struct

import pytest

import fedaudio
from fedaudio_builtin.trackers import wandb_sender

BLOCK, HEADER = 32_768, 7


def read_back(folder):
    """A .wandb file is a 7-byte header and then a LevelDB log, whose records may span blocks."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, at, entries, pending = path.read_bytes(), HEADER, [], b""
    while at + HEADER <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending, at = pending + data[at + HEADER : at + HEADER + length], at + HEADER + length
        if kind in (1, 4):  # A whole record, or its last part.
            entries.append(Record.FromString(pending))
            pending = b""
        at += -at % BLOCK if -at % BLOCK < HEADER else 0
    return entries


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def history(entries):
    return [values(entry.history.item) for entry in entries if entry.HasField("history")]


@pytest.fixture
def sweep(tiny, tmp_path, monkeypatch):
    """A user who is not logged in, and whose W&B address is a closed port of this machine."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "XDG_"))]:
        monkeypatch.delenv(name)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        usual = {"trackers.wandb": True, "dataset.root": str(tmp_path), "targets": [0.01, 1.0]}
        yield lambda **changes: fedaudio.run(
            tiny, set=usual | changes, out=tmp_path, engine="reference", workers=1
        )


def test_a_resumed_run_is_one_offline_run_with_every_round_once(sweep, tmp_path, monkeypatch, capsys):
    append = fedaudio.RunRecord.append

    def stop_in_round_3(record, line, durably):
        append(record, line, durably)
        if line["round"] == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("fedaudio.sweep.execution.CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fedaudio.RunRecord, "append", stop_in_round_3)
        sweep(folds=[1, 2])
    stopped = read_back(fedaudio.read_results(tmp_path).records[0].folder)
    assert [row["round"] for row in history(stopped)] == [1, 2]

    records, ids = sweep(folds=[1, 2]).records, []
    assert "fail" not in capsys.readouterr().err
    for fold, record in enumerate(records, 1):
        entries = read_back(record.folder)
        rows, lines = history(entries), record.rounds()
        assert [{key: row[key] for key in line} for row, line in zip(rows, lines, strict=True)] == lines
        assert rows[-1]["synthetic/score"] == lines[-1]["test/accuracy"]
        assert rows[0]["clients._type"] == rows[-1]["confusion._type"] == "image-file"
        assert any(entry.metric.glob_name == "*" and entry.metric.step_metric == "round" for entry in entries)

        run = next(entry.run for entry in entries if entry.HasField("run"))
        config, ids = values(run.config.update), [*ids, run.run_id]
        assert run.run_group.startswith("synthetic, fedavg (")
        assert (config["fold"], config["client"]["batch_size"]) == (fold, 5)
        summary = values(item for entry in entries for item in entry.summary.update)
        assert summary["final"] == lines[-1]["test/accuracy"]
        assert summary["bytes"] == sum(line["communication/bytes"] for line in lines)
        assert (summary["rounds_to_1"], summary["rounds_to_100"]) == (2, None)
        sent = b"".join(entry.SerializeToString() for entry in entries)
        assert str(tmp_path).encode() not in sent and socket.gethostname().encode() not in sent
    assert next(entry.run.run_id for entry in stopped if entry.HasField("run")) == ids[0] != ids[1]

    (row,) = history(read_back(tmp_path))
    (folder,) = tmp_path.glob("wandb/offline-run-*")
    table = json.loads((folder / "files" / row["table.path"]).read_text())
    assert dict(zip(table["columns"], *table["data"], strict=True))["Runs"] == "2/2"


@pytest.mark.slow
def test_with_a_key_but_no_service_runs_are_kept_offline(sweep, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    results = sweep(folds=[1, 2])
    assert results.ok and capsys.readouterr().err.count("wandb sync") == 1
    assert [len(history(read_back(record.folder))) for record in results.records] == [4, 4]


@pytest.mark.slow
def test_a_sender_that_dies_stops_nothing_and_the_same_command_makes_up_for_it(
    sweep, tmp_path, monkeypatch, capsys
):
    (tmp_path / "dies.py").write_text("raise SystemExit(3)")
    with monkeypatch.context() as patch:
        patch.setattr(wandb_sender, "__file__", str(tmp_path / "dies.py"))
        assert sweep().ok and "status 3" in capsys.readouterr().err
    (record,) = sweep().records
    assert [row["round"] for row in history(read_back(record.folder))] == [1, 2, 3, 4]
    monkeypatch.setattr(wandb_sender, "__file__", str(tmp_path / "dies.py"))
    assert sweep().ok and "fail" not in capsys.readouterr().err


def test_paths_and_keys_are_taken_out_wherever_they_stand():
    assert wandb_sender.private({"dataset": {"ignore": ["ann/*"]}, "trackers": {"key": 1}}) == {"dataset": {}}
    given = {
        "a": ["/home/me/x"],
        "b": "root=/home/me/my data, lr=1",
        "c": r"C:\me",
        "d": "openai/whisper",
        "e": "1 / 2",
    }
    assert wandb_sender.private(given) == given | {
        "a": ["(local path)"],
        "b": "root=(local path)",
        "c": "(local path)",
    }
