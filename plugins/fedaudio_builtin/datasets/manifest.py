import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from fedaudio import UserError
from fedaudio_builtin.datasets.metadata import read_rows
from fedaudio_builtin.datasets.own import Entry, OwnCorpus, composed, shared_folders

_TIMES = ("start", "end")
_END_OF_FILE = 1e9  # A span may overshoot.
_SECONDS = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_PERHAPS_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


class Manifest(OwnCorpus):
    """Your own recordings, listed in a CSV file."""

    path: Path
    """The list. It needs the columns path and label, and may have speaker, start, end, source, split or
    fold, and any others."""
    root: Path | None = None
    """What the paths in the list are relative to. By default, the list's own folder."""

    incidental: ClassVar[set[str]] = OwnCorpus.incidental | {"path"}

    def find(self, data: Path) -> Path:
        return (self.root or self.path.parent).expanduser().absolute()

    def entries(self, root: Path) -> list[Entry]:
        table = self.path.expanduser()
        rows = {
            f"{table}, line {line}": {column: text for column, text in cells.items() if text}
            for line, cells in read_rows(table, ("path", "label"), others=True)
        }
        if not rows:
            raise UserError(f"{table} lists no clips.")
        paths = [_path(where, cells, root) for where, cells in rows.items()]
        files = [str(path) for path in paths]
        # An id starts where the paths part, so it is the same wherever the corpus lies.
        shared = shared_folders(files, os.sep)
        decimal_commas = any(
            "," in text and not _PERHAPS_THOUSANDS.fullmatch(text)
            for cells in rows.values()
            for text in (cells.get("start", ""), cells.get("end", ""))
        )
        entries: dict[str, Entry] = {}
        for (where, cells), path, file in zip(rows.items(), paths, files, strict=True):
            span = _span(where, cells, decimal_commas)
            name = composed(file[shared:].replace(os.sep, "/")) + (f"@{span[0]}-{span[1]}" if span else "")
            rest = {key: composed(text) for key, text in cells.items() if key not in ("path", *_TIMES)}
            if entries.setdefault(name, Entry(name, path, rest, where, span)).cells != rest:
                raise UserError(f"{where}: {cells['path']} is listed earlier with other values.")
        return list(entries.values())


def _path(where: str, cells: Mapping[str, str], root: Path) -> Path:
    for column in ("path", "label"):
        if column not in cells:
            raise UserError(f"{where}: the {column} is empty.")
    if "\0" in cells["path"]:
        raise UserError(f"{where}: the path is not text.")
    folder, slash, name = cells["path"].replace("\\", "/").rpartition("/")
    return _folder(root, folder + slash) / name


@functools.lru_cache(maxsize=4096)
def _folder(root: Path, written: str) -> Path:
    return Path(os.path.normpath(root / os.path.expanduser(written)))  # noqa: PTH111


def _span(where: str, cells: Mapping[str, str], decimal_commas: bool) -> tuple[float, float] | None:
    if "start" not in cells and "end" not in cells:
        return None
    start = _seconds(where, "start", cells.get("start", "0"), decimal_commas)
    end = _seconds(where, "end", cells["end"], decimal_commas) if "end" in cells else _END_OF_FILE
    if start >= end:
        raise UserError(f"{where}: the clip starts at {start:g} s, which is not before its end at {end:g} s.")
    return start, end


def _seconds(where: str, column: str, text: str, decimal_commas: bool) -> float:
    if "," in text and not decimal_commas:
        readings = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise UserError(f"{where}: {column} is {text!r}, which could be {readings}. Write the one you mean.")
    if not _SECONDS.fullmatch(text) or (seconds := float(text.replace(",", "."))) > _END_OF_FILE:
        raise UserError(f"{where}: {column} is {text!r}. It should be in seconds, as in 12.5.")
    return seconds
