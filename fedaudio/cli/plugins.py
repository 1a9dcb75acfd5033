from typing import Annotated

import typer

from fedaudio.cli.common import console, plain_errors


def plugins(
    name: Annotated[
        str | None,
        typer.Argument(help="Show in full this plugin, this kind, or the plugins of this .py file."),
    ] = None,
) -> None:
    """List the installed plugins and their options."""
    with plain_errors():
        from fedaudio import registry
        from fedaudio.cli.catalogue import describe, overview
        from fedaudio.experiment.draft import user_path

        if name and name.endswith(".py"):
            file = user_path(name).resolve()
            registry.offered([file])  # For its faults.
            console().print(describe(registry.file_offer(file)))
        else:
            console().print(describe(registry.offered(), name) if name else overview(registry.offered()))
