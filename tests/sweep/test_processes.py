"""What only separate processes can show."""

import os
import subprocess
import sys
import time

import psutil
import pytest
import tomli_w
import torch

import fedaudio
from tests.support import checkpoint, without_times


@pytest.fixture
def command(tiny, tmp_path):
    (tmp_path / "tiny.toml").write_text(tomli_w.dumps(tiny))
    return [sys.executable, "-m", "fedaudio", "run", str(tmp_path / "tiny.toml")]


def only_record(out):
    (folder,) = out.glob("runs/*")
    return fedaudio.RunRecord(folder)


def test_the_same_bits_for_any_worker_count_hash_seed_and_cache(command, tmp_path):
    settings = ["federation.clients_per_round=7", "noise.awgn.snr_db=20", "noise.label_errors.ratio=0.2"]
    records = []
    for workers in "13":
        own = {"PYTHONHASHSEED": workers, "FEDAUDIO_CACHE": str(tmp_path / f"cache{workers}")}
        options = [f"--workers={workers}", f"--out={tmp_path / workers}", *(f"--set={s}" for s in settings)]
        subprocess.run([*command, *options], env=os.environ | own, check=True, capture_output=True)
        records.append(only_record(tmp_path / workers))
    assert records[0].id == records[1].id
    assert without_times(records[0]) == without_times(records[1])
    assert torch.equal(*(checkpoint(record)["parameters"] for record in records))


def test_workers_die_with_their_parent(command, tmp_path):
    options = ["--workers=2", f"--out={tmp_path}", "--set=federation.rounds=1000000"]
    parent = psutil.Popen([*command, *options], stderr=subprocess.DEVNULL)
    try:
        while not any(path.stat().st_size for path in tmp_path.glob("runs/*/metrics.jsonl")):
            assert parent.poll() is None
            time.sleep(0.1)
        children = parent.children(recursive=True)
    finally:
        parent.kill()
        parent.wait()
    _, alive = psutil.wait_procs(children, timeout=20)
    assert len(children) >= 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
