"""Finds plugins: installed ones, those that a script registered, and the files that an experiment names."""

import difflib
import functools
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from fedaudio import hookspecs
from fedaudio.components.base import Component
from fedaudio.components.loose import described, import_file
from fedaudio.errors import UserError, suggest
from fedaudio.progress import say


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


@dataclass
class Offer:
    """What some plugins offer, by kind and name, and what is wrong with them."""

    classes: dict[tuple[str, str], type[Component]] = field(default_factory=dict)
    owners: dict[tuple[str, str], str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def joined(self, other: "Offer") -> "Offer":
        """A name that both have stays with this one."""
        clashes = [
            f"The plugin {owner} offers the {kind} name {name}, which belongs to {self.owners[kind, name]}. "
            "Give it another name."
            for (kind, name), owner in other.owners.items()
            if (kind, name) in self.owners
        ]
        faults = [*self.faults, *other.faults, *clashes]
        return Offer(other.classes | self.classes, other.owners | self.owners, faults)

    def named(self, kind: str) -> dict[str, type[Component]]:
        return {name: cls for (own, name), cls in self.classes.items() if own == kind}


_registered: dict[str, Offer] = {}


def available(kind: str, files: Iterable[Path] = ()) -> dict[str, type[Component]]:
    """Every name of this kind that an experiment with these plugin files can use, with its class."""
    return offered(files).named(kind)


def offered(files: Iterable[Path] = ()) -> Offer:
    """A fault in one of the files is an error. The faults that remain are those of installed plugins."""
    return _joined([*_registered.values(), *map(file_offer, dict.fromkeys(files))])


def file_offer(path: Path) -> Offer:
    if path.suffix != ".py" or not path.is_file():
        near = [file.name for file in path.parent.glob("*.py")]
        raise UserError(f"There is no Python file {path}. {suggest(path.name, near) if near else ''}".strip())
    return _file_offer(import_file(path), path)


def register(plugin: object, name: str = "script") -> None:
    """Add the hooks of a module or class that is not installed. They replace those last added as `name`."""
    unregister(name)
    offer = _read(plugin, name)
    _joined([*_registered.values(), offer])
    _registered[name] = offer


def unregister(name: str = "script") -> None:
    _registered.pop(name, None)


@functools.cache
def installed() -> Offer:
    """The `fedaudio` entry-point group. What is faulty is left out and said once, so that the rest works."""
    entries = entry_points(group="fedaudio")
    own = {entry for entry in entries if entry.dist and entry.dist.name == "fedaudio"}
    total = Offer()
    for entry in sorted(entries, key=lambda entry: (entry not in own, entry.name)):
        owner = "FedAudio" if entry in own else f"{entry.name} (module {entry.module})"
        try:
            offer = _read(entry.load(), owner)
        except (Exception, SystemExit) as error:
            if entry in own:
                raise
            offer = Offer(faults=[f"The plugin {owner} cannot be imported ({described(error)})."])
        total = total.joined(offer)
    for fault in total.faults:
        say(fault, "yellow")
    return total


def _joined(offers: Iterable[Offer]) -> Offer:
    total = functools.reduce(Offer.joined, offers, installed())
    if faults := total.faults[len(installed().faults) :]:
        raise UserError("\n".join(faults))
    return total


@functools.cache
def _file_offer(module: object, path: Path) -> Offer:
    return _read(module, str(path))


def _read(plugin: object, owner: str) -> Offer:
    plugins = pluggy.PluginManager("fedaudio")
    plugins.register(plugin)
    functions = {
        hook.name: hook.get_hookimpls()[0].function for hook in plugins.get_hookcallers(plugin) or ()
    }
    kinds = {known.hook: kind for kind, known in KINDS.items()}
    offer = Offer()
    for hook in kinds.keys() & set(dir(plugin)) - functions.keys():
        offer.faults.append(f"{hook}, of the plugin {owner}, needs the decorator @fedaudio.hookimpl.")
    for hook, function in functions.items():
        if hook in kinds:
            _call(offer, function, kinds[hook], owner)
        else:
            offer.faults.append(f"The plugin {owner} has an unknown hook, {hook}. {suggest(hook, kinds)}")
    if not (functions or offer.faults):
        offer.faults.append(
            f"The plugin {owner} has no hook: a function, such as fedaudio_algorithms, "
            "under @fedaudio.hookimpl."
        )
    return offer


def _call(offer: Offer, function: Any, kind: str, owner: str) -> None:
    hook, base = KINDS[kind]
    try:
        classes = function()
    except Exception as error:
        offer.faults.append(f"{hook}, of the plugin {owner}, failed ({described(error)}).")
        return
    if not (isinstance(classes, Mapping) and all(isinstance(name, str) for name in classes)):
        offer.faults.append(f"{hook}, of the plugin {owner}, must return a dict of names and classes.")
        return
    for name, cls in classes.items():
        if fault := class_fault(cls, base):
            offer.faults.append(f"{name}, of the plugin {owner}, {fault}")
        else:
            offer.classes[kind, name], offer.owners[kind, name] = cls, owner


def class_fault(cls: Any, base: type[Component]) -> str | None:
    if not (isinstance(cls, type) and issubclass(cls, base)):
        return f"must subclass fedaudio.{base.__name__}."
    if inspect.isabstract(cls):
        return f"must define {', '.join(sorted(cls.__abstractmethods__))}."
    # With `corrupt_label` for `corrupt_labels`, a run would be clean and nothing would say so.
    unchanged = [name for name in _methods(base) if getattr(cls, name) is getattr(base, name)]
    for name in _methods(cls):
        if not hasattr(base, name) and (meant := difflib.get_close_matches(name, unchanged, 1, 0.88)):
            return f"defines {name}, which FedAudio never calls. Did you mean {meant[0]}?"
    return None


def _methods(cls: type) -> list[str]:
    return [name for name, value in vars(cls).items() if inspect.isfunction(value) and name[0] != "_"]
