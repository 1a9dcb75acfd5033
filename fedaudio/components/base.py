"""What every plugin class has in common."""

import inspect
import sys
import uuid
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict

from fedaudio.components.context import RoundContext, current_round
from fedaudio.errors import UserError
from fedaudio.storage import digest

if TYPE_CHECKING:
    from fedaudio.experiment.schema import Experiment

SOURCE = "__source_digest__"


class Options(BaseModel):
    """A table of an experiment file. A string under a field is that option's help."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Component(Options):
    """A plugin class: its fields are its TOML options, and its docstring is its help."""

    incidental: ClassVar[set[str]] = set()
    """Options that cannot change a result."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        source_digest(cls)

    def __setattr__(self, name: str, value: object) -> None:
        if current_round.get(None):
            raise UserError(
                f"{type(self).__name__}.{name} would leak into other runs and be lost on a resume. "
                "An algorithm keeps what lasts in federation.state."
            )
        super().__setattr__(name, value)

    def check(self, experiment: "Experiment") -> None:
        """Called before any work. Raise UserError to refuse an experiment that this plugin does not fit."""

    @property
    def context(self) -> RoundContext:
        """The round in progress. Only algorithms and aggregators run inside one."""
        return current_round.get()


def identity(component: Component) -> str:
    """A digest of the component's options and code, and of any components among its options."""
    lineage = [cls for cls in type(component).__mro__ if issubclass(cls, Component)]
    code = [source_digest(cls) for cls in lineage if not cls.__module__.startswith("fedaudio.")]
    options = component.model_dump(mode="json", exclude=component.incidental)
    for option, parts in _nested(component).items():
        options[option] = [(name, identity(part)) for name, part in parts.items()]
    return digest(type(component).__name__, code, options)


def incidental_keys(component: Component) -> set[str]:
    """Its `incidental` options and those of the components among its options, as dotted keys."""
    return component.incidental | {
        f"{option}.{name}.{key}"
        for option, parts in _nested(component).items()
        for name, part in parts.items()
        for key in incidental_keys(part)
    }


def source_digest(cls: type) -> str:
    """Of the class's file as it was first seen: an edit that is not yet loaded has had no part in a run."""
    if SOURCE not in vars(cls):
        try:
            setattr(cls, SOURCE, digest(inspect.getsource(sys.modules[cls.__module__])))
        except (OSError, TypeError, KeyError):
            # Code typed into a notebook cannot be compared, so nothing it made is trusted once redefined.
            setattr(cls, SOURCE, uuid.uuid4().hex)
    return str(vars(cls)[SOURCE])


def _nested(component: Component) -> dict[str, dict[str, Component]]:
    return {
        option: value
        for option, value in component
        if isinstance(value, dict) and any(isinstance(part, Component) for part in value.values())
    }
