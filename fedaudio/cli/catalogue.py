"""`fedaudio plugins`: help drawn from each plugin's docstring and fields."""

import ast
import inspect
import itertools
import json
import textwrap
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from fedaudio.components.base import Component
from fedaudio.errors import UserError, suggest
from fedaudio.registry import KINDS, Offer


def overview(offer: Offer) -> RenderableType:
    grid = Table.grid(Column(no_wrap=True), Column(), padding=(0, 2))
    for kind in KINDS:
        if classes := offer.named(kind):
            grid.add_row(Text(kind, "bold"))
        for name, cls in sorted(classes.items()):
            about = Text(" ".join(_help(cls).partition("\n\n")[0].split()))
            if cls.model_fields:
                options = ", ".join(_option(*field) for field in _fields(cls))
                about.append(f"\n{options}", "dim")
            grid.add_row(Text(f"  {name}", "cyan"), about)
    return Group(
        grid, Text("\n`fedaudio plugins NAME` explains the options; `fedaudio plugins FILE.py`, a file's.")
    )


def describe(offer: Offer, name: str | None = None) -> RenderableType:
    catalogue = {kind: offer.named(kind) for kind in KINDS}
    parts: list[RenderableType] = []
    for kind, classes in catalogue.items():
        for known, cls in sorted(classes.items()):
            if name not in (known, kind, None):
                continue
            parts += [Text("\n" * bool(parts) + f"{known} ({kind})", "bold"), Text(_help(cls))]
            strings = _strings_under_fields(cls)
            for option, field in _fields(cls):
                parts += [
                    Text(f"\n  {_option(option, field)}", "cyan"),
                    Padding(Text(_about(field, strings.get(option, ""))), (0, 4), expand=False),
                ]
    if name and not parts:
        names = [known for classes in catalogue.values() for known in classes]
        raise UserError(f"There is no plugin named {name}. {suggest(name, names)}")
    return Group(*parts)


def _fields(cls: type[Component]) -> list[tuple[str, FieldInfo]]:
    """Its own options, and then those that every plugin of its kind has."""
    common = next(kind.base for kind in KINDS.values() if issubclass(cls, kind.base)).model_fields
    return sorted(cls.model_fields.items(), key=lambda field: field[0] in common)


def _help(cls: type[Component]) -> str:
    return inspect.cleandoc(cls.__doc__ or "")


def _option(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return f"{name} (required)"
    default = field.get_default(call_default_factory=True)
    return name if default is None else f"{name} = {json.dumps(default, default=str)}"


def _strings_under_fields(cls: type[Component]) -> dict[str, str]:
    """pydantic can collect these, but at every start-up and slowly."""
    strings = {}
    for ancestor in reversed([each for each in cls.__mro__ if issubclass(each, Component)]):
        try:
            definition = ast.parse(f"if True:\n{textwrap.indent(inspect.getsource(ancestor), ' ')}")
        except (OSError, TypeError):
            continue
        body = next(node.body for node in ast.walk(definition) if isinstance(node, ast.ClassDef))
        for pair in itertools.pairwise(body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    strings[name] = text
    return strings


def _about(field: FieldInfo, string: str) -> str:
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    listed = f" One of: {', '.join(map(str, choices))}." if choices else ""
    return " ".join(f"{field.description or string}{listed}".split())
