from typing import Annotated

import typer
from rich.filesize import decimal

from fedaudio.cli.common import plain_errors


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every set that no run is using.")] = False,
) -> None:
    """Show the size of the feature cache, or clear it."""
    with plain_errors():
        from fedaudio.data.cache import FeatureCache

        features = FeatureCache()
        if clear:
            typer.echo(f"Freed {decimal(features.shrink_to(0))}.")
        sizes = [entry.size for entry in features.entries()]
    typer.echo(
        f"{features.folder}: {len(sizes)} {'set' if len(sizes) == 1 else 'sets'} of features, "
        f"{decimal(sum(sizes))}. The cap is {decimal(features.cap)}."
    )
