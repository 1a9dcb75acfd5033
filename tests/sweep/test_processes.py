"""What only separate processes can show."""

import os
import signal
import socket
import subprocess
import time

import psutil
import pytest

import fedaudio
from tests.support import checkpoint, ending
from tests.sweep import kill_drill


@pytest.mark.slow
def test_the_same_bits_for_any_worker_count_hash_seed_and_cache(command, tmp_path):
    settings = ["federation.clients_per_round=7", "noise.awgn.snr_db=20", "noise.label_errors.ratio=0.2"]
    for workers in "13":
        own = {"PYTHONHASHSEED": workers, "FEDAUDIO_CACHE": str(tmp_path / f"cache{workers}")}
        options = [f"--workers={workers}", f"--out={tmp_path / workers}", *(f"--set={s}" for s in settings)]
        done = subprocess.run([*command, *options], env=os.environ | own, check=True, capture_output=True)
        assert b"leaked" not in done.stderr
    assert ending(tmp_path / "1") == ending(tmp_path / "3") != {}


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_a_stopped_command(command, tmp_path, number):
    options = ["--workers=2", f"--out={tmp_path}", "--set=federation.rounds=1000000"]
    parent = psutil.Popen([*command, *options], stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        while not any(path.stat().st_size for path in tmp_path.glob("runs/*/metrics.jsonl")):
            assert parent.poll() is None
            time.sleep(0.1)
        children = parent.children(recursive=True)
        # A terminal and Slurm tell the whole group.
        parent.kill() if number == signal.SIGKILL else os.killpg(parent.pid, number)
        said = parent.communicate(timeout=60)[1]
    finally:
        if parent.poll() is None:
            parent.kill()
    _, alive = psutil.wait_procs(children, timeout=20)
    assert len(children) >= 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    if number != signal.SIGKILL:
        (record,) = map(fedaudio.RunRecord, tmp_path.glob("runs/*"))
        assert (parent.returncode, "Traceback" in said) == (130, False)
        assert checkpoint(record)["round"] == len(record.rounds())


@pytest.mark.slow
def test_two_commands_share_a_cache_and_a_folder_and_do_no_run_twice(command, run, tmp_path):
    (tmp_path / "counted.py").write_text(
        "import fedaudio\n"
        "class Counted(fedaudio.Algorithm):\n"
        "    def round(self, federation):\n"
        f"        with open({str(tmp_path / 'count')!r}, 'a') as file:\n"
        "            file.write('.')\n"
        "        super().round(federation)\n"
        "@fedaudio.hookimpl\n"
        "def fedaudio_algorithms(): return {'counted': Counted}\n"
    )
    settings = {"plugins": [str(tmp_path / "counted.py")], "algorithm.name": "counted", "seeds": [0, 1, 2, 3]}
    settings |= {"noise.awgn.snr_db": 10, "federation.rounds": 30}
    options = [f"--out={tmp_path / 'both'}", "--workers=1", *(f"--set={k}={v}" for k, v in settings.items())]
    # With no room in the cache, each command evicts whatever it may.
    own = os.environ | {"FEDAUDIO_CACHE": str(tmp_path / "cache"), "FEDAUDIO_CACHE_GB": "0"}
    both = [subprocess.Popen([*command, *options], env=own, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [each.wait() for each in both] == [0, 0]
    assert len((tmp_path / "count").read_text()) == 4 * 30
    assert ending(tmp_path / "both") == ending(run(settings).out)


@pytest.mark.slow
def test_offline_calls_nobody_even_when_logged_in(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        own = {"WANDB_MODE": "online", "WANDB_API_KEY": "k" * 40, "WANDB_BASE_URL": address}
        own |= {"HF_ENDPOINT": address, "HTTPS_PROXY": address, "HTTP_PROXY": address}
        options = ["--offline", f"--out={tmp_path}", "--set=trackers.wandb=true"]
        subprocess.run([*command, *options], env=os.environ | own, check=True, capture_output=True)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert list(tmp_path.glob("runs/*/wandb/offline-run-*"))


def test_offline_refuses_a_remote_logger(run):
    with pytest.raises(fedaudio.UserError, match="--offline forbids"):
        run({"trackers.lightning.logger": "CometLogger"}, offline=True)
    assert not fedaudio.is_offline()


@pytest.mark.slow
def test_a_short_kill_drill(tmp_path):
    assert kill_drill.drill(tmp_path, kills=6, seed=0).total() == 6
