"""Features on disk, shared by folds, runs and processes, under a size cap."""

import os
import shutil
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from fedaudio.errors import UserError

_ENTRY = "[0-9a-f]" * 32


class Chunk(NamedTuple):
    """The features of some consecutive clips, with each clip's statistics over time."""

    frames: np.ndarray
    lengths: np.ndarray
    means: np.ndarray
    variances: np.ndarray


class FeatureSet:
    """A cache entry, memory-mapped. It travels to a worker as its path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lengths, self.means, self.variances = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in Chunk._fields[1:]
        )
        shape = (int(self.lengths.sum()), self.means.shape[1])
        self.frames = np.asarray(np.memmap(folder / "frames.f32", np.float32, "r", shape=shape))
        _in_use.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureSet, (self.folder,)


_in_use: weakref.WeakSet[FeatureSet] = weakref.WeakSet()


def cache_folder() -> Path:
    return (
        Path(os.environ.get("FEDAUDIO_CACHE") or platformdirs.user_cache_path("fedaudio"))
        .expanduser()
        .absolute()
    )


class FeatureCache:
    def __init__(self) -> None:
        self.folder = cache_folder() / "features"
        gigabytes = os.environ.get("FEDAUDIO_CACHE_GB") or "20"
        try:
            self.cap = float(gigabytes) * 1e9
        except ValueError:
            raise UserError(f"FEDAUDIO_CACHE_GB should be a number, not {gigabytes!r}.") from None

    def get(self, key: str, clips: int, compute: Callable[[], Iterable[Chunk]], keep: set[str]) -> FeatureSet:
        """The entry, computed if it is absent or damaged. Those in `keep` are not evicted to make room."""
        entry = self.folder / key
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock(key):
            try:
                features = FeatureSet(entry)
            except (OSError, ValueError, EOFError):
                self._write(entry, clips, compute(), keep | {key})
                features = FeatureSet(entry)
            os.utime(entry)
        self._evict(keep | {key})
        return features

    def _write(self, entry: Path, clips: int, chunks: Iterable[Chunk], keep: set[str]) -> None:
        shutil.rmtree(entry, ignore_errors=True)
        entry.mkdir()
        rest: list[tuple[np.ndarray, ...]] = []
        with (entry / "frames.f32").open("wb") as frames:
            for chunk in chunks:
                if not rest:
                    self._evict(keep, incoming=chunk.frames.nbytes * clips / len(chunk.lengths))
                frames.write(chunk.frames.data)
                rest.append(chunk[1:])
        # Written last: an entry without them, or with part of one, does not open.
        for name, pieces in zip(Chunk._fields[1:], zip(*rest, strict=True), strict=True):
            np.save(entry / f"{name}.npy", np.concatenate(pieces))

    def _evict(self, keep: set[str], incoming: float = 0) -> None:
        """Delete the entries used longest ago, and not in use now, until the rest fit under the cap."""
        keep, entries = keep | {features.folder.name for features in _in_use}, []
        for entry in self.folder.glob(_ENTRY):
            with suppress(FileNotFoundError):  # Another process may be evicting too.
                entries.append((entry.stat().st_mtime, sum(f.stat().st_size for f in entry.iterdir()), entry))
        excess = incoming + sum(size for _, size, _ in entries) - self.cap
        for _, size, entry in sorted(entries):
            if excess > 0 and entry.name not in keep:
                with suppress(Timeout), self._lock(entry.name).acquire(blocking=False):
                    shutil.rmtree(entry, ignore_errors=True)
                    excess -= size

    def _lock(self, key: str) -> FileLock:
        return FileLock(self.folder / f"{key}.lock")
