"""Prints a Markdown table for each workload."""

import statistics
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from llvmlite.binding import get_host_cpu_name

from fedaudio.progress import say
from fedaudio.workers import Workers

from .race import CONTENDERS, OURS, is_installed, race
from .workloads import EVAL_EVERY, SHAPES, Timing, write


def main(
    workload: Annotated[list[str] | None, typer.Option(help=f"Any of: {', '.join(SHAPES)}.")] = None,
    passes: Annotated[int, typer.Option(min=1, help="How often the contenders take turns.")] = 3,
    cores: Annotated[int | None, typer.Option(min=1, help="By default, all.")] = None,
) -> None:
    """Time FedAudio, pfl, Flower and a plain loop on the same model, data and cohorts, in float32."""
    if unknown := set(workload or ()) - set(SHAPES):
        raise typer.BadParameter(f"there is no workload named {unknown.pop()}")
    cores = Workers(cores).count
    names = [name for name in CONTENDERS if is_installed(name)]
    packages = ", ".join(f"{CONTENDERS[name][1]} {version(CONTENDERS[name][1])}" for name in names)
    print(f"{cores} cores of a {get_host_cpu_name()} CPU; {packages}. Synthetic features.")
    for name in CONTENDERS.keys() - names:
        print(f"{name} is not installed, and is skipped.")
    for chosen in workload or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            write(SHAPES[chosen](), Path(folder))
            timings: dict[str, list[Timing]] = {name: [] for name in names}
            for turn in range(1, passes + 1):
                for name in names:
                    say(f"{chosen}, pass {turn} of {passes}: {name}")
                    timings[name].append(race(name, Path(folder), cores))
        print(table(chosen, timings))


def table(title: str, timings: dict[str, list[Timing]]) -> str:
    """Each contender's mean over the rounds of a pass, and the median of that over the passes."""
    times = {}
    for name, passes in timings.items():
        train = 1e3 * statistics.median(statistics.fmean(timing.train) for timing in passes)
        test = 1e3 * statistics.median(statistics.fmean(timing.test) for timing in passes)
        times[name] = train, test, train + test / EVAL_EVERY
    lines = [f"\n| {title} | Training, ms | Test, ms | Round with its half test, ms |", "|---|--:|--:|--:|"]
    lines += [f"| {name} | " + " | ".join(f"{ms:,.0f}" for ms in row) + " |" for name, row in times.items()]
    ours = times.pop(OURS)
    gains = [min(peers) / own for own, *peers in zip(ours, *times.values(), strict=True)]
    return "\n".join(
        [*lines, "| Against the fastest peer | " + " | ".join(f"{g:.1f}×" for g in gains) + " |"]
    )


typer.run(main)
