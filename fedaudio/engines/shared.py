"""Matrices that the parent and its workers both map, so that weights and updates are never pickled."""

import shutil
import tempfile
import uuid
import weakref
from pathlib import Path

import numpy as np

_MEMORY = Path("/dev/shm")
_ROOM = 4 << 30  # Containers often give it 64 MB.


def scratch_folder() -> Path:
    """In memory if there is room: on a disk, each round's updates would also be written out."""
    roomy = _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > _ROOM
    return Path(tempfile.mkdtemp(prefix="fedaudio-", dir=_MEMORY if roomy else None))


class SharedRows:
    """The parent's side: lends out rows of one file, again and again."""

    def __init__(self, folder: Path, columns: int) -> None:
        self._folder, self._columns = folder, columns
        self._memory: np.memmap | None = None
        self._lent: weakref.ref[np.ndarray] | None = None
        self.path = folder / "unused"

    def take(self, rows: int) -> np.ndarray:
        """Uninitialised rows. While the last ones are still held they are left alone, for a new file."""
        if self._memory is None or len(self._memory) < rows or (self._lent and self._lent() is not None):
            self.path.unlink(missing_ok=True)
            self.path = self._folder / uuid.uuid4().hex
            self._memory = np.memmap(self.path, np.float32, "w+", shape=(rows, self._columns))
        lent = np.asarray(self._memory)[:rows]
        self._lent = weakref.ref(lent)
        return lent


class MappedRows:
    """A worker's side: keeps the latest file mapped."""

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._path: Path | None = None

    def open(self, path: Path) -> np.ndarray:
        if path != self._path:
            self._rows = np.asarray(np.memmap(path, np.float32, "r+")).reshape(-1, self._columns)
            self._path = path
        return self._rows
