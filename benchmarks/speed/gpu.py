"""The GPU tests, then the GPU benchmark: `python -m benchmarks.speed.gpu`. It needs no corpus or network."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer

import fedaudio

from . import whole, workloads
from .projection import Measured, paper_seconds
from .race import OURS
from .rounds import compare, fastest_peer, present

_SECONDS_A_RUN = 100  # A longer one is cut short and scaled, to keep the command within ten minutes.


def main(
    tests: Annotated[bool, typer.Option(help="Run the GPU tests first.")] = True,
    rehearse: Annotated[bool, typer.Option(help="Go through it in miniature on the CPU.")] = False,
) -> None:
    """Test the cohort engine, and time it beside pfl and a plain loop, with TF32 allowed for all."""
    if not (rehearse or torch.cuda.is_available()):
        sys.exit("torch sees no GPU. Add --rehearse to check this command on the CPU.")
    print(
        "A REHEARSAL in miniature: no figure here is a result." if rehearse else torch.cuda.get_device_name()
    )
    print(f"torch {torch.__version__}. Synthetic audio and features.", flush=True)
    failed = tests and subprocess.call(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/engines/cohort"],
        cwd=Path(__file__).parents[2],
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEDAUDIO_CACHE"] = folder
        _benchmark(Path(folder), rehearse)
    if failed:
        sys.exit("The GPU tests failed, so these times may be of wrong results.")


def _benchmark(out: Path, rehearse: bool) -> None:
    device, names = "cpu" if rehearse else "cuda", present([OURS, "pfl", "plain loop"])
    shapes = {name: _miniature(shape()) if rehearse else shape() for name, shape in workloads.SHAPES.items()}
    peer = {
        name: fastest_peer(compare(name, shape, names, 1, 1, device)).round for name, shape in shapes.items()
    }
    fedaudio.register(whole)
    options: dict[str, Any] = {"out": out, "device": device, "engine": "cohort"}
    settings = {
        name: {
            "dataset": whole.dataset(shape, folds),
            "federation.clients_per_round": shape.cohort,
            "seeds": [0],
        }
        for (name, shape), folds in zip(shapes.items(), (1, 5), strict=True)
    }
    limit = 0 if rehearse else _SECONDS_A_RUN

    print("\n| Whole runs | Features and start, s | Rounds run | All rounds, s | Fastest peer, s | Gain |")
    print("|---|--:|--:|--:|--:|--:|")
    rounds = []
    for title, name, file, total in (
        ("One Speech Commands run of 5,000 rounds", "speech_commands", "speech_commands", 5000),
        ("CREMA-D's Table 4: 20 runs of 200 rounds", "crema_d", "table4", 200),
    ):
        # The first, short pass makes the features, and shows how many rounds there is time for.
        first = whole.timed(file, settings[name], 4 if rehearse else total // 10, only=name, **options)
        pace = (first.rounds[-1] - first.rounds[len(first.rounds) // 2 - 1]) / (len(first.rounds) / 2)
        count = int(np.clip(limit / pace, 2, total))
        second = whole.timed(file, settings[name], count, only=name, **options)
        seconds = second.wall + second.rounds[-1] * (total / count - 1)
        theirs = peer[name] * total * second.runs
        rounds.append(seconds / total / second.runs)
        start, gain = first.wall - first.rounds[-1], theirs / seconds
        print(f"| {title} | {start:.0f} | {count:,} | {seconds:,.0f} | {theirs:,.0f} | {gain:.1f}× |")

    central = settings["speech_commands"] | {"algorithm.name": "centralized"}
    epochs = whole.timed("speech_commands", central, 2, **options).rounds
    print(f"\nA centralized Speech Commands epoch: {epochs[1] - epochs[0]:.1f} s.")
    minutes = paper_seconds(Measured(rounds[0], rounds[1], epochs[1] - epochs[0])) / 60
    print(f"Tables 3, 4 and 5, PROJECTED from these, without making their features: {minutes:,.0f} minutes.")


def _miniature(shape: workloads.Shape) -> workloads.Shape:
    lengths = shape.draw_lengths
    return dataclasses.replace(
        shape,
        client_sizes=[3, 5] * 4,
        test_clips=8,
        draw_lengths=lambda n: lengths(n) // 8,
        cohort=2,
        rounds=2,
    )


if __name__ == "__main__":
    typer.run(main)
