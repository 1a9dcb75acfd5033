"""`model.name = "my_module:MyNet"`: a user's own torch module, with no plugin around it."""

import functools
import importlib
import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, model_validator
from torch import nn

from fedaudio.components.base import SOURCE, source_digest
from fedaudio.components.loose import described, import_from
from fedaudio.components.model import Model
from fedaudio.errors import UserError, suggest
from fedaudio.storage import digest

_CLASS_COUNT = re.compile(r"(n_?|num_?)?class(es)?")
_LIBRARIES = ("builtins", "torch", "lightning", "fedaudio")


class Imported(Model):
    """Its other options are the keyword arguments of the class."""

    model_config = ConfigDict(extra="allow")

    import_from: Path | None = None
    """The folder that holds the module. By default, the experiment file's, and then the import path."""

    incidental: ClassVar[set[str]] = {"import_from"}
    network: ClassVar[type[nn.Module]]
    parameters: ClassVar[list[inspect.Parameter]]

    def build(self, width: int, classes: int) -> nn.Module:
        sizes = {"width": width, "classes": classes}
        return self.network(**{name: sizes[size] for name, size in self._sizes().items()}, **self._given())

    @classmethod
    def keywords(cls) -> list[str] | None:
        """None if the class takes any."""
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in cls.parameters):
            return None
        return [name for name in cls._names() if name not in cls._sizes()]

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if fixed := [name for name in self._given() if name in self._sizes()]:
            raise ValueError(f"{fixed[0]} comes from the data, and cannot be set")
        for parameter in self.parameters:
            needed = parameter.default is parameter.empty and parameter.name in self._names()
            if needed and parameter.name not in self._given() | self._sizes():
                raise ValueError(f"{self.network.__name__} needs a value for {parameter.name}")
        return self

    def _given(self) -> dict[str, Any]:
        """Copies, which the class is free to change."""
        return self.model_dump(exclude=self.incidental)

    @classmethod
    def _names(cls) -> list[str]:
        return [p.name for p in cls.parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]

    @classmethod
    def _sizes(cls) -> dict[str, str]:
        """The first parameter gets the width and the second the class count, unless names say otherwise."""
        names = cls._names()
        counts = [name for name in names if _CLASS_COUNT.fullmatch(name)][:1] or names[1:2]
        if not counts:
            raise UserError(
                f"{cls.network.__name__}.__init__ must take the feature width and the class count."
            )
        widths = [name for name in names if name == "width"] if counts == names[:1] else names[:1]
        return dict.fromkeys(widths, "width") | {counts[0]: "classes"}


def imported_model(name: str, folders: Sequence[Path]) -> tuple[type[Imported], Path | None]:
    """The model for MODULE:CLASS, and the first of the folders that has the module, if any has."""
    module_name, _, class_name = name.partition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in (*module_name.split("."), class_name)):
        raise UserError(
            f'{name} should be MODULE:CLASS, as in "my_module:MyNet". model.import_from names its folder.'
        )
    module, folder = _find(module_name, folders)
    networks: dict[str, Any] = {
        known: value
        for known, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, nn.Module)
    }
    if class_name not in networks:
        hint = suggest(class_name, networks) if networks else ""
        raise UserError(
            f"{module_name} has no subclass of torch.nn.Module named {class_name}. {hint}".strip()
        )
    return _model_of(networks[class_name]), folder


def _find(name: str, folders: Sequence[Path]) -> tuple[ModuleType, Path | None]:
    for folder in folders:
        if module := import_from(folder, name):
            return module, folder
    try:
        return importlib.import_module(name), None
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UserError(f"There is no module {name} in {folders[0]} or on the import path.") from None
        raise UserError(f"{name} cannot be imported ({described(error)}).") from error


@functools.cache
def _model_of(network: type[nn.Module]) -> type[Imported]:
    own = [cls for cls in network.__mro__ if cls.__module__.partition(".")[0] not in _LIBRARIES]
    namespace = {
        "__module__": network.__module__,
        "__doc__": network.__doc__,
        SOURCE: digest([source_digest(cls) for cls in own]),
        "network": network,
        "parameters": list(inspect.signature(network.__init__).parameters.values())[1:],
    }
    model: type[Imported] = type(network.__name__, (Imported,), namespace)
    model._sizes()
    return model
