"""The CPU benchmark. Prints a Markdown table for each workload."""

from typing import Annotated

import typer
from llvmlite.binding import get_host_cpu_name

from fedaudio.workers import Workers

from .race import CONTENDERS
from .rounds import compare, present
from .workloads import SHAPES


def main(
    workload: Annotated[list[str] | None, typer.Option(help=f"Any of: {', '.join(SHAPES)}.")] = None,
    passes: Annotated[int, typer.Option(min=1, help="How often the contenders take turns.")] = 3,
    cores: Annotated[int | None, typer.Option(min=1, help="By default, all.")] = None,
) -> None:
    """Time FedAudio, pfl, Flower and a plain loop on the same model, data and cohorts, in float32."""
    if unknown := set(workload or ()) - set(SHAPES):
        raise typer.BadParameter(f"there is no workload named {unknown.pop()}")
    cores = Workers(cores).count
    print(f"{cores} cores of a {get_host_cpu_name()} CPU. Synthetic features.")
    names = present(CONTENDERS)
    for chosen in workload or SHAPES:
        compare(chosen, SHAPES[chosen](), names, passes, cores, "cpu")


typer.run(main)
