"""What every plugin class has in common."""

import functools
import inspect
import sys
import uuid
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from fedaudio.components.context import RoundContext, current_round
from fedaudio.errors import UserError
from fedaudio.storage import digest


class Options(BaseModel):
    """A table of an experiment file. A string under a field is that option's help."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Component(Options):
    """A plugin class: its fields are its TOML options, and its docstring is its help."""

    incidental: ClassVar[set[str]] = set()
    """Options that cannot change a result."""

    def __setattr__(self, name: str, value: object) -> None:
        if current_round.get(None):
            raise UserError(
                f"{type(self).__name__}.{name} would leak into other runs and be lost on a resume. "
                "An algorithm keeps what lasts in federation.state."
            )
        super().__setattr__(name, value)

    @property
    def context(self) -> RoundContext:
        """The round in progress. Only algorithms and aggregators run inside one."""
        return current_round.get()


def identity(component: Component) -> str:
    """A digest of the component's options and code."""
    lineage = [cls for cls in type(component).__mro__ if issubclass(cls, Component)]
    code = [_source_digest(cls) for cls in lineage if not cls.__module__.startswith("fedaudio.")]
    return digest(
        type(component).__name__, code, component.model_dump(mode="json", exclude=component.incidental)
    )


def _source_digest(cls: type) -> str:
    try:
        return digest(inspect.getsource(sys.modules[cls.__module__]))
    except (OSError, TypeError, KeyError):
        return _token(cls)


@functools.cache
def _token(cls: type) -> str:
    """Code typed into a notebook cannot be compared, so nothing it made is trusted once it is redefined."""
    return uuid.uuid4().hex
