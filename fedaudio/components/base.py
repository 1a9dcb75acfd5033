"""What every plugin class has in common."""

from pydantic import BaseModel, ConfigDict

from fedaudio.components.context import RoundContext, current_round


class Options(BaseModel):
    """A table of an experiment file. A string under a field is that option's help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Component(Options):
    """A plugin class: its fields are its TOML options, and its docstring is its help."""

    @property
    def context(self) -> RoundContext:
        """The round in progress. Only algorithms and aggregators run inside one."""
        return current_round.get()
