import keyword
import re
import shlex
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from fedaudio.cli.common import plain_errors
from fedaudio.errors import UserError

_FILES = (
    "README.md",
    "pyproject.toml",
    "experiment.toml",
    "src/my_plugin/__init__.py",
    "tests/test_my_plugin.py",
)


def new_plugin(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The plugin's name, and its new folder.")],
) -> None:
    """Write an installable plugin package, with an example, an experiment file and tests."""
    with plain_errors():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise UserError(f"{folder} exists already, and is left as it is. Choose another name.")
        spellings = _spellings(folder.resolve().name)

        def renamed(text: str) -> str:
            return re.sub("|".join(spellings), lambda found: spellings[found[0]], text)

        for name in _FILES:
            text = resources.files("fedaudio_template").joinpath(name).read_text(encoding="utf-8")
            target = folder / renamed(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("x", encoding="utf-8") as file:
                file.write(renamed(text))
    steps = (
        f"cd {shlex.quote(str(folder))}",
        "pip install -e '.[test]'",
        "pytest",
        "fedaudio run experiment.toml",
    )
    typer.echo("\n  ".join([f"Wrote {folder}. Next:", *steps]))


def _spellings(name: str) -> dict[str, str]:
    """The template's name as a module, a distribution and a class, each with its replacement."""
    words = re.split(r"[-_]", name)
    module, cls = "_".join(words).lower(), "".join(word[:1].upper() + word[1:] for word in words)
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", module) or any(map(keyword.iskeyword, (module, cls))):
        raise UserError(f"{name} cannot name a module. Use letters, digits and _, as in my_idea.")
    if (spec := find_spec(module)) and spec.origin:
        raise UserError(f"There is a module named {module} already. Choose another name.")

    from fedaudio import registry

    if module in registry.available("algorithm"):
        raise UserError(f"There is an algorithm named {module} already. Choose another name.")
    return {"my_plugin": module, "my-plugin": module.replace("_", "-"), "MyPlugin": cls}
