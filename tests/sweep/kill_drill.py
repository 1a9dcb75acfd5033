"""Kills a sweep again and again, and compares its end with an undisturbed one's: `make drill`.

The audio is synthetic. A checkpoint follows every round, so that kills can land inside one.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import tomli_w
import typer

from tests.support import ending

LAUNCH = (
    "from fedaudio.sweep import execution; from fedaudio.cli import app; "
    "execution.CHECKPOINT_SECONDS = 0; app()"
)
# What is on disk only during each stage.
STAGES = {
    "features": lambda folder: {
        entry for entry in folder.glob("cache/features/*/") if not (entry / "checksum").exists()
    },
    "training": lambda folder: {
        (path, path.stat().st_size) for path in folder.glob("out/runs/*/metrics.jsonl") if path.stat().st_size
    },
    "checkpoint": lambda folder: {*folder.glob("out/runs/*/.*.pt.*"), *folder.glob("out/runs/*/clients/.*")},
}


def experiment(kills):
    """Enough runs, each with noisy features of its own, to outlast the kills."""
    return {
        "folds": [1],
        "seeds": list(range(kills // 3 + 2)),
        "dataset": {"name": "synthetic", "speakers": 10, "words": 3, "clips_per_speaker": 30},
        "model": {"hidden": 16},
        "federation": {"rounds": 20, "clients_per_round": 3},
        "trackers": {"wandb": False},
        "cells": [
            {"algorithm": {"name": "scaffold"}, "noise": {"awgn": {"snr_db": 10}}},
            {"algorithm": {"name": "fedopt"}, "noise": {"awgn": {"snr_db": 20}}},
        ],
    }


def start(file, folder):
    options = ["run", file, f"--out={folder / 'out'}", "--workers=1", "--no-report"]
    own = os.environ | {"FEDAUDIO_CACHE": str(folder / "cache")}
    return subprocess.Popen([sys.executable, "-c", LAUNCH, *options], env=own, stdout=subprocess.DEVNULL)


def kill_during(stage, delay, file, folder):
    def signs():
        try:
            found = STAGES[stage](folder)
            return {(entry, entry.stat().st_mtime_ns) for entry in found} if stage == "features" else found
        except FileNotFoundError:
            return set()

    before, sweep = signs(), start(file, folder)
    try:
        while not signs() - before:
            assert sweep.poll() is None, f"The sweep ended, with {sweep.returncode}, before a kill."
            time.sleep(0.0002 if stage == "checkpoint" else 0.005)
        time.sleep(delay)
    finally:
        sweep.kill()
        sweep.wait()


def drill(folder, kills, seed):
    rng, file = random.Random(seed), folder / "drill.toml"
    file.write_text(tomli_w.dumps(experiment(kills)))
    stages = [[*STAGES][number % len(STAGES)] for number in range(kills)]
    rng.shuffle(stages)
    for stage in stages:
        longest = {"features": 0.1, "training": 0.3, "checkpoint": 0.002}[stage]
        kill_during(stage, rng.uniform(0, longest), file, folder / "killed")
    for name in "killed", "undisturbed":
        assert start(file, folder / name).wait() == 0
    assert ending(folder / "killed/out") == ending(folder / "undisturbed/out") != {}
    return Counter(stages)


def main(kills: int = 50, seed: int = 0):
    with tempfile.TemporaryDirectory() as folder:
        print(f"Identical after {kills} kills: {dict(drill(Path(folder), kills, seed))}")


if __name__ == "__main__":
    typer.run(main)
