"""Times whole commands, and measures their memory, on generated corpora up to Speech Commands' size."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import soundfile
import typer

from fedaudio.data.cache import FeatureCache
from fedaudio.results.record import RunRecord

from .timing import table, wall

# Files, speakers, and clients a round. The last has ten times the clients, with as many clips a round.
CASES = [(10_583, 262, 106), (105_829, 2618, 106), (105_829, 26_180, 1060)]
WORDS, ROUNDS = 35, 7


class Usage(NamedTuple):
    to_first_round: float
    round: float
    memory: int
    clients: int


def main() -> None:
    """Run `speech_commands` on one-second clips of noise: with an empty cache, and then twice more."""
    rows = []
    for files, speakers, cohort in CASES:
        with tempfile.TemporaryDirectory() as name:
            write(Path(name, "speech_commands"), files, speakers)
            os.environ["FEDAUDIO_CACHE"] = f"{name}/cache"
            cold, *cached = (measure(Path(name), Path(name, f"out{turn}"), cohort) for turn in range(3))
            stored = sum(entry.size for entry in FeatureCache().entries())
        first = min(each.to_first_round for each in cached)
        cells = [f"{files:,}", f"{speakers:,}", f"{cohort:,} of {cold.clients:,}"]
        cells += [f"{cold.to_first_round:.1f}", f"{first:.1f}", f"{min(each.round for each in cached):.2f}"]
        memory = max(each.memory for each in (cold, *cached))
        rows.append([*cells, f"{memory / 1e9:.2f}", f"{stored / 1e9:.2f}"])
    heads = ["Files", "Speakers", "Clients a round", "To the first round, cold, s", "Cached, s", "A round, s"]
    print(table([*heads, "Peak memory, GB", "Cache, GB"], rows))
    floor = min(wall(subprocess.check_call, [sys.executable, "-c", "import lightning"]) for _ in range(2))
    print(f"\n`python -c 'import lightning'` takes {floor:.1f} s.")


def write(root: Path, files: int, speakers: int) -> None:
    rng = np.random.default_rng(0)
    for number in range(files):
        (word := root / f"word{rng.integers(WORDS)}").mkdir(parents=True, exist_ok=True)
        name = f"{number % speakers:08x}_nohash_{number // speakers}.wav"
        soundfile.write(word / name, rng.integers(-3000, 3000, 16_000, np.int16), 16_000)


def measure(data: Path, out: Path, cohort: int) -> Usage:
    settings = ["seeds=[0]", "trackers.wandb=false", f"federation.clients_per_round={cohort}"]
    settings += [f"federation.rounds={ROUNDS}", "federation.eval_every=1000"]
    command = [sys.executable, "-m", "fedaudio", "run", "speech_commands", f"--data={data}", f"--out={out}"]
    began, peak, first = time.perf_counter(), 0, 0.0
    process = psutil.Popen(
        [*command, "--no-report", *(f"--set={each}" for each in settings)], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            # Less mapped files, which the system holds once and drops when it needs the room.
            own = (each.memory_info() for each in (process, *process.children(recursive=True)))
            peak = max(peak, sum(each.rss - each.shared for each in own))
        if not first and any(out.glob("runs/*/metrics.jsonl")):
            first = time.perf_counter() - began
        time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"The command ended with status {process.returncode}.")
    (record,) = map(RunRecord, out.glob("runs/*"))
    seconds = np.diff([line["seconds"] for line in record.rounds()[:-1]])  # The last round is also scored.
    return Usage(first, statistics.median(seconds), peak, record.facts()["clients"])


if __name__ == "__main__":
    typer.run(main)
