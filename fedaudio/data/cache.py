"""Features on disk, shared by folds, runs and processes, under a size cap."""

import functools
import os
import shutil
import uuid
import weakref
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
import xxhash
from filelock import FileLock, Timeout

from fedaudio.errors import UserError

_ENTRY = "[0-9a-f]" * 32
_FILES = ("frames.f32", "lengths.npy", "means.npy", "variances.npy")
_CHECKSUM = "checksum"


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
            np.asarray(np.load(folder / name, mmap_mode="r")) for name in _FILES[1:]
        )
        shape = (int(self.lengths.sum()), self.means.shape[1])
        self.frames = np.asarray(np.memmap(folder / _FILES[0], np.float32, "r", shape=shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureSet, (self.folder,)


class Entry(NamedTuple):
    last_used: float
    size: int
    key: str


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
            self.cap = int(float(gigabytes) * 1e9)
        except (ValueError, OverflowError):
            raise UserError(f"FEDAUDIO_CACHE_GB should be a number, not {gigabytes!r}.") from None

    def get(self, key: str, clips: int, compute: Callable[[], Iterable[Chunk]], keep: set[str]) -> FeatureSet:
        """The entry, computed if it is absent or damaged. Those in `keep` are not evicted to make room."""
        entry = self.folder / key
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock(key):
            if not _is_whole(entry):
                try:
                    self._write(entry, clips, compute(), keep)
                except BaseException:
                    shutil.rmtree(entry, ignore_errors=True)  # It may be what filled the disk.
                    raise
            _claim(features := FeatureSet(entry))
            os.utime(entry)
        self.shrink_to(self.cap, keep)
        return features

    def entries(self) -> list[Entry]:
        found = []
        for entry in self.folder.glob(_ENTRY):
            with suppress(FileNotFoundError):  # Another process may be evicting it.
                size = sum(file.stat().st_size for file in entry.iterdir())
                found.append(Entry(entry.stat().st_mtime, size, entry.name))
        return found

    def shrink_to(self, size: float, keep: Collection[str] = ()) -> int:
        """Deletes the entries used longest ago that no process is using. Returns the bytes freed."""
        entries, freed = self.entries(), 0
        excess = sum(entry.size for entry in entries) - size
        for entry in sorted(entries):
            if freed < excess and entry.key not in keep:
                with suppress(Timeout), self._lock(entry.key).acquire(blocking=False):
                    for claim in (self.folder / entry.key).glob("*.claim"):
                        with FileLock(claim).acquire(blocking=False):
                            pass
                    shutil.rmtree(self.folder / entry.key, ignore_errors=True)
                    freed += entry.size
        return freed

    def _write(self, entry: Path, clips: int, chunks: Iterable[Chunk], keep: set[str]) -> None:
        shutil.rmtree(entry, ignore_errors=True)
        entry.mkdir(exist_ok=True)
        rest: list[tuple[np.ndarray, ...]] = []
        with (entry / _FILES[0]).open("wb") as frames:
            for chunk in chunks:
                if not rest:
                    self.shrink_to(self.cap - chunk.frames.nbytes * clips / len(chunk.lengths), keep)
                frames.write(chunk.frames.data)
                rest.append(chunk[1:])
        for name, pieces in zip(_FILES[1:], zip(*rest, strict=True), strict=True):
            np.save(entry / name, np.concatenate(pieces))
        (entry / _CHECKSUM).write_bytes(_checksum(entry))

    def _lock(self, key: str) -> FileLock:
        return FileLock(self.folder / f"{key}.lock")


def _claim(features: FeatureSet) -> None:
    """Workers open an entry by its path, so no command may evict it while this object lives."""
    path = features.folder / f"{uuid.uuid4().hex}.claim"
    (lock := FileLock(path, thread_local=False)).acquire()
    weakref.finalize(features, path.unlink, missing_ok=True)
    weakref.finalize(features, lock.release)


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUM).read_bytes() == _checksum(entry)
    except (OSError, ValueError):
        return False


def _checksum(entry: Path) -> bytes:
    statuses = {entry / name: (entry / name).stat() for name in _FILES}
    return b"".join(_hashed(path, (s.st_ino, s.st_size, s.st_ctime_ns)) for path, s in statuses.items())


@functools.lru_cache(maxsize=1024)
def _hashed(path: Path, _version: object) -> bytes:
    """Once for each process, and not for each of its runs."""
    return xxhash.xxh3_64_digest(np.memmap(path, mode="r").data)
