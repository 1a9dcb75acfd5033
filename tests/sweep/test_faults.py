"""Each ends in recovery or a clear message."""

import errno
import os
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from torch import nn

import fedaudio
from fedaudio.orchestrator import Orchestrator
from fedaudio.sweep import stopping
from tests.support import ending


@pytest.fixture
def in_round(monkeypatch):
    """in_round(3, act) calls `act` once, as round 3 begins."""

    def arrange(number, act):
        run_round, pending = Orchestrator.run_round, [act]

        def acting(self, own):
            if own == number and pending:
                pending.pop()()
            return run_round(self, own)

        monkeypatch.setattr(Orchestrator, "run_round", acting)

    return arrange


@pytest.fixture
def stopped(run, in_round):
    """The record of a run that was told to stop in round 2."""
    in_round(2, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run()
    whole = run(out="whole")
    return fedaudio.RunRecord(whole.out.with_name("out") / "runs" / whole.records[0].id)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_every_run_under_way_and_starts_no_other(run, in_round, rounds_run, number):
    handler, seeds = signal.getsignal(number), {"seeds": [0, 1, 2]}
    in_round(3, lambda: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        run(seeds)
    assert sorted(rounds_run) == [1, 1, 2, 2, 3]
    assert signal.getsignal(number) is handler
    resumed = run(seeds)
    assert sorted(rounds_run) == sorted([1, 2, 3, 4] * 3)
    assert ending(resumed.out) == ending(run(seeds, "whole").out)


def test_a_long_round_is_not_waited_for(run, in_round, rounds_run, monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.05)
    in_round(2, lambda: signal.raise_signal(signal.SIGINT) or time.sleep(60))
    with pytest.raises(KeyboardInterrupt):
        run()
    assert rounds_run == [1]


def test_rubbish_after_the_last_saved_round_is_dropped(run, stopped):
    with (stopped.folder / "metrics.jsonl").open("a") as file:
        file.write('\0\0\0\n{"round": 4, "seco')
    assert ending(run().out) == ending(run(out="whole").out)


def test_lost_rounds_are_run_again(run, stopped):
    os.truncate(stopped.folder / "metrics.jsonl", 20)
    assert ending(run().out) == ending(run(out="whole").out)


@pytest.mark.parametrize("damage", ["a bit", "its end"])
def test_a_damaged_checkpoint_is_named_and_never_used(run, stopped, damage):
    path = stopped.folder / "checkpoint.pt"
    contents, weights = bytearray(path.read_bytes()), torch.load(path)["parameters"].numpy().tobytes()
    contents[contents.index(weights) + 400] ^= 1
    path.write_bytes(contents if damage == "a bit" else contents[:-50])
    assert not run().ok
    assert f"Delete {path}" in stopped.facts()["message"]
    path.unlink()
    assert ending(run().out) == ending(run(out="whole").out)


def test_a_checkpoint_from_a_newer_release_is_left_alone(run, stopped):
    torch.save({"format": 2}, path := stopped.folder / "checkpoint.pt")
    assert not run().ok
    assert "newer FedAudio" in stopped.facts()["message"]
    assert torch.load(path) == {"format": 2}


def test_a_disk_that_fills_is_named_and_the_run_goes_on_once_there_is_room(run, in_round, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        in_round(2, lambda: patch.setattr(os, "fsync", full))
        (record,) = run().records
    assert record.facts()["status"] == "failed"
    assert "No space left" in record.facts()["message"]
    assert ending(run().out) == ending(run(out="whole").out)


def test_too_little_disk_is_found_before_any_run(run, rounds_run, monkeypatch, tmp_path):
    """The new features, 120 clips of about 70 frames of 20 bands, are what does not fit."""
    monkeypatch.setenv("FEDAUDIO_CACHE", str(tmp_path / "cache"))
    usage = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage(folder)._replace(free=300_000))
    with pytest.raises(fedaudio.UserError, match=r"needs about .* has 300\.0 kB free"):
        run()
    assert not rounds_run
    monkeypatch.setattr(shutil, "disk_usage", usage)
    run()
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage(folder)._replace(free=300_000))
    assert run({"client.lr": 0.2}).ok


def test_too_little_memory_is_found_before_any_run(run, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1000))
    with pytest.raises(fedaudio.UserError, match=r"updates take .* has 1\.0 kB of memory"):
        run()


class TooNarrow(fedaudio.Model):
    def build(self, width, classes):
        return fedaudio.Classifier(nn.Bilinear(width - 1, 1, classes))


def test_a_wrong_shape_in_the_last_cell_is_named_before_the_first_trains(
    tiny, tmp_path, register, in_round, capsys
):
    register(models={"narrow": TooNarrow})
    said = []
    in_round(1, lambda: said.append(capsys.readouterr().err))
    results = fedaudio.run(tiny | {"cells": [{}, {"model": {"name": "narrow"}}]}, out=tmp_path, workers=2)
    assert "A trial on a few clips failed (RuntimeError" in said[0]
    assert (results.ok, results.runs.status.tolist()) == (False, ["finished"])


def test_a_damaged_memo_of_the_audio_is_made_again(run):
    (first,) = run().records
    for memo in Path(os.environ["FEDAUDIO_CACHE"]).glob("fingerprints/*"):
        memo.write_text(memo.read_text().replace('"', '"0', 1))
    assert run().records == [first]


@pytest.mark.slow
def test_a_dead_worker_is_replaced(run, in_round):
    def kill_one():
        next(c for c in psutil.Process().children() if "popen_loky" in " ".join(c.cmdline())).kill()

    in_round(3, kill_one)
    assert ending(run().out) == ending(run(out="whole").out)


@pytest.mark.slow
def test_work_that_kills_every_worker_fails_its_run(run, register):
    class Fatal(fedaudio.Noise):
        def corrupt_audio(self, waveform, rng):
            os._exit(1)

    register(noise_models={"fatal": Fatal})
    (record,) = run({"noise.fatal": True}).records
    assert "A worker process died 3 times" in record.facts()["message"]
