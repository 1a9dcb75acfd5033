"""Finds plugins, through the `fedaudio` entry-point group."""

import functools
import inspect
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import NamedTuple

import pluggy

from fedaudio import hookspecs
from fedaudio.components.base import Component
from fedaudio.errors import UserError


class Kind(NamedTuple):
    hook: str
    base: type[Component]


# By the name of their table in an experiment file.
KINDS = {
    "dataset": Kind("fedaudio_datasets", hookspecs.Dataset),
    "partitioner": Kind("fedaudio_partitioners", hookspecs.Partitioner),
    "noise": Kind("fedaudio_noise_models", hookspecs.Noise),
    "features": Kind("fedaudio_features", hookspecs.Features),
    "model": Kind("fedaudio_models", hookspecs.Model),
    "loss": Kind("fedaudio_losses", hookspecs.Loss),
    "algorithm": Kind("fedaudio_algorithms", hookspecs.Algorithm),
    "aggregator": Kind("fedaudio_aggregators", hookspecs.Aggregator),
    "trackers": Kind("fedaudio_trackers", hookspecs.Tracker),
}


@functools.cache
def manager() -> pluggy.PluginManager:
    plugins = pluggy.PluginManager("fedaudio")
    plugins.add_hookspecs(hookspecs)
    for entry in entry_points(group="fedaudio"):
        try:
            plugins.register(entry.load(), entry.name)
        except Exception as error:
            raise UserError(
                f"The plugin {entry.name} cannot be loaded ({type(error).__name__}: {error}). "
                f'Uninstall its package, or trace the fault with: python -c "import {entry.module}"'
            ) from error
    return plugins


def register(plugin: object, name: str = "script") -> None:
    """Add the hooks of a module or class that is not installed. They replace those last added as `name`."""
    if manager().has_plugin(name):
        manager().unregister(name=name)
    manager().register(plugin, name)
    if not manager().get_hookcallers(plugin):
        raise UserError(
            f"{plugin} has no hook. Register the module that holds your @fedaudio.hookimpl function."
        )


def available(kind: str) -> dict[str, type[Component]]:
    """Every name of this kind that a TOML file can use, with its class."""
    try:
        manager().check_pending()
    except pluggy.PluginValidationError as error:
        hooks = ", ".join(known.hook for known in KINDS.values())
        raise UserError(f"A plugin has an {error}. The hooks are {hooks}.") from error
    hook, base = KINDS[kind]
    classes: dict[str, type[Component]] = {}
    owners: dict[str, str] = {}
    for implementation in getattr(manager().hook, hook).get_hookimpls():
        owner, offered = implementation.plugin_name, implementation.function()
        if not isinstance(offered, Mapping):
            raise UserError(f"{hook}, of the plugin {owner}, must return a dict of names and classes.")
        for name, component in offered.items():
            if name in classes:
                raise UserError(f"The plugins {owners[name]} and {owner} both offer the {kind} name {name}.")
            if not (isinstance(component, type) and issubclass(component, base)):
                raise UserError(f"{name}, of the plugin {owner}, must subclass fedaudio.{base.__name__}.")
            if inspect.isabstract(component):
                missing = ", ".join(sorted(component.__abstractmethods__))
                raise UserError(f"{name}, of the plugin {owner}, must define {missing}.")
            classes[name], owners[name] = component, owner
    return classes
