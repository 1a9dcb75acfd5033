"""Imports Python files that belong to no installed package. Workers are sent their code by value."""

import copyreg
import functools
import importlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from fedaudio.components.base import SOURCE
from fedaudio.errors import UserError
from fedaudio.storage import digest, file_digest


@dataclass(frozen=True)
class _Loaded:
    module: ModuleType
    digests: dict[Path, str]
    """Of its file, and of those beside it that it imported."""


_loaded: dict[tuple[Path, str], _Loaded] = {}
_files: set[str | None] = set()
_caches: dict[tuple[str, int], Any] = {}


def import_file(path: Path) -> ModuleType:
    """Under a name of its own, so that it shadows nothing. An edit is seen by the next call."""
    return _current(path.parent, path.name, lambda: _execute(path))


def import_from(folder: Path, name: str) -> ModuleType | None:
    """The module with this dotted name, if the folder has it."""
    place = folder.joinpath(*name.split("."))
    if not (place.with_suffix(".py").is_file() or (place / "__init__.py").is_file()):
        return None
    if "." not in name and place.with_suffix(".py").is_file():
        return import_file(place.with_suffix(".py"))
    return _current(folder, name, lambda: importlib.import_module(name))


def described(error: BaseException) -> str:
    """The error, with the line of the plugin that it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(importlib.__file__).parent}{os.sep}", "<")
    own = [frame for frame in frames if not frame.filename.startswith(ours)]
    own = [frame for frame in own if Path(frame.filename).is_relative_to(Path(own[0].filename).parent)]
    own = [frame for frame in own if frame is own[0] or "site-packages" not in frame.filename]
    place = f", from {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def _current(folder: Path, name: str, load: Callable[[], ModuleType]) -> ModuleType:
    known = _loaded.get((folder, name))
    if known and all(path.is_file() and file_digest(path) == old for path, old in known.digests.items()):
        return known.module
    try:
        with _importing_from(folder) as neighbours:
            module = load()
    except (Exception, SystemExit) as error:
        raise UserError(f"{folder / name} cannot be imported ({described(error)}).") from error
    files = {Path(file): each for each in (module, *neighbours) if (file := vars(each).get("__file__"))}
    digests = {path: file_digest(path) for path in files}
    for each in files.values():
        _files.add(each.__file__)
        for value in vars(each).values():
            if isinstance(value, type) and value.__module__ == each.__name__:
                setattr(value, SOURCE, digest(sorted(digests.values())))
    _loaded[folder, name] = _Loaded(module, digests)
    return module


def _execute(path: Path) -> ModuleType:
    name = re.sub(r"\W", "_", f"{path.stem}_{digest(path)[:8]}")
    spec = spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    cloudpickle.register_pickle_by_value(module)
    # Not through the loader, whose bytecode cache misses an edit within a second of the last.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[list[ModuleType]]:
    """Lets the block import the folder's modules afresh. They end up in the list, and not in sys.modules."""
    hidden, neighbours, bytecode = _withdraw(folder), list[ModuleType](), sys.dont_write_bytecode
    sys.path.append(str(folder))  # Last, so that a statistics.py there shadows nothing.
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield neighbours
    finally:
        neighbours += _withdraw(folder).values()
        sys.modules.update(hidden)
        sys.dont_write_bytecode = bytecode
        del sys.path[-1 - sys.path[::-1].index(str(folder))]


def _withdraw(folder: Path) -> dict[str, ModuleType]:
    """Takes the folder's modules and packages out of sys.modules."""

    def lies_there(name: str, module: ModuleType) -> bool:
        facts = getattr(module, "__dict__", {})
        places = [str(facts.get("__file__")).removesuffix(".py"), *(facts.get("__path__") or ())]
        return name != "fedaudio" and str(folder / name) in places

    tops = {name for name, each in list(sys.modules.items()) if "." not in name and lies_there(name, each)}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}


def _reduce_cached(cached: Any) -> Any:
    """cloudpickle sends a function under `functools.cache` by name, and no worker could import these."""
    function = cached.__wrapped__
    file = getattr(function, "__globals__", {}).get("__file__")
    if cached.__module__ != "__main__" and file not in _files:
        return cached.__qualname__
    key = cached.__module__, id(cached)
    _caches[key] = cached  # So that its id is never another's.
    return _revive_cached, (key, function, cached.cache_parameters())


def _revive_cached(key: tuple[str, int], function: Any, parameters: dict[str, Any]) -> Any:
    """One for each process, so that what it has cached lasts from task to task."""
    return _caches.setdefault(key, functools.lru_cache(**parameters)(function))


copyreg.pickle(type(functools.cache(print)), _reduce_cached)
