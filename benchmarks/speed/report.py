"""Times `fedaudio report` on made-up records: 4 corpora, 25 settings of each, 5 repeats of each setting."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from fedaudio.results.record import RunRecord
from fedaudio.results.setting import Setting, enrol

# The classes and the test speakers of the paper's corpora.
CORPORA = {"a": (35, 250), "b": (4, 10), "c": (4, 91), "d": (10, 0)}
ALGORITHMS = ("fedavg", "fedopt", "fedprox", "scaffold", "feddyn")
LEVELS = (None, 0.0, 10.0, 20.0, 30.0)
SEEDS = range(5)
_SNR = "noise.awgn.snr_db"


def main(
    rounds: Annotated[int, typer.Option(min=2)] = 5000,
    keep: Annotated[Path | None, typer.Option(help="A folder for the records and the report.")] = None,
) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = keep or Path(temporary)
        runs = write(folder, rounds)
        before, began = os.times(), time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "fedaudio", "report", folder], check=True, stdout=subprocess.DEVNULL
        )
        seconds, after = time.perf_counter() - began, os.times()
        busy = after.children_user + after.children_system - before.children_user - before.children_system
        plots = len(list(folder.glob("report/plots/*.pdf")))
    print(f"{runs} made-up runs of {rounds:,} rounds, {plots} plots: {seconds:.1f} s ({busy:.1f} s of CPU).")


def write(folder: Path, rounds: int) -> int:
    rng, cells = np.random.default_rng(0), list(itertools.product(CORPORA, ALGORITHMS, LEVELS))
    for position, (corpus, algorithm, level) in enumerate(cells):
        values = {"dataset.name": corpus, "algorithm.name": algorithm, "federation.rounds": rounds}
        setting = Setting(
            id=f"{corpus}-{algorithm}-{level}",
            label=f"{algorithm}, {'clean' if level is None else f'SNR {level:g} dB'}",
            baseline=None if level is None else f"{corpus}-{algorithm}-None",
            table="made-up",
            title="Made-up scores, for timing",
            position=position,
            planned_at=0,
            repeats=[(1, seed) for seed in SEEDS],
            corpus=corpus,
            synthetic=True,
            metric="accuracy",
            fingerprint=corpus,
            values=values if level is None else values | {_SNR: level},
            levels={} if level is None else {_SNR: "SNR, dB"},
            targets=[0.5, 0.7],
        )
        ceiling = 0.8 + 0.02 * ALGORITHMS.index(algorithm) - (0 if level is None else 0.3 - level / 110)
        for seed in SEEDS:
            record = RunRecord(folder / "runs" / f"{setting.id}-{seed}")
            enrol(record, (1, seed), [setting])
            _fill(record, rounds, ceiling + rng.normal(0, 0.02), *CORPORA[corpus], rng)
    return len(cells) * len(SEEDS)


def _fill(
    record: RunRecord, rounds: int, ceiling: float, classes: int, speakers: int, rng: np.random.Generator
) -> None:
    record.note(status="finished", metric="accuracy", classes=[f"class {n}" for n in range(classes)])
    record.update(
        "counts.json",
        confusion=rng.poisson(300 * (ceiling * np.eye(classes) + (1 - ceiling) / classes)).tolist(),
        speakers={str(n): [int(right), 40] for n, right in enumerate(rng.binomial(40, ceiling, speakers))},
    )
    scores = ceiling * (1 - np.exp(-6 * np.arange(1, rounds + 1) / rounds)) + rng.normal(0, 0.01, rounds)
    with (record.folder / "metrics.jsonl").open("w") as file:
        for number, score in enumerate(scores.clip(0, 1).tolist(), 1):
            line = {"round": number, "seconds": number / 100, "train/loss": 1 - score}
            line |= {"communication/updates": 106.0, "communication/bytes": 241_680_000.0}
            if number % 2 == 0 or number == rounds:
                line |= {"test/loss": 1.1 - score, "test/accuracy": score, "test/f1": 0.99 * score}
            file.write(json.dumps(line) + "\n")


if __name__ == "__main__":
    typer.run(main)
