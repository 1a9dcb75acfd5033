"""Files that the parent and its workers both map, so that weights, updates and examples are not sent."""

import io
import pickle
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from loky.backend import resource_tracker
from torch import Tensor

from fedaudio.data.examples import Examples

Message = tuple[Path, bytes]

_MEMORY = Path("/dev/shm")
_ROOM = 4 << 30  # Containers often give it 64 MB.


class SharedRows:
    """Lends out rows of one file, again and again."""

    def __init__(self, folder: Path, columns: int) -> None:
        self._folder, self._columns = folder, columns
        self._memory: np.ndarray | None = None
        self._lent: weakref.ref[np.ndarray] | None = None
        self.path = folder / "unused"

    def take(self, rows: int) -> Tensor:
        """Uninitialised rows. While the last ones are still held they are left alone, for a new file."""
        if self._memory is None or len(self._memory) < rows or (self._lent and self._lent() is not None):
            self.path.unlink(missing_ok=True)
            self.path = self._folder / uuid.uuid4().hex
            # Written out, because on a full disk a sparse file would end in SIGBUS and not in an error.
            self.path.write_bytes(bytes(4 * max(rows, 1) * _stride(self._columns)))
            self._memory = np.memmap(self.path, np.float32, "r+").reshape(-1, _stride(self._columns))
        lent = np.asarray(self._memory)[:rows, : self._columns]
        self._lent = weakref.ref(lent)
        return torch.from_numpy(lent)


def _stride(columns: int) -> int:
    """Rows start alike, as a product's rounding depends on alignment and must not on the row."""
    return -(-columns // 16) * 16


class Sender:
    """The parent's side. Messages are pickles that only point to examples and to weight-sized tensors."""

    def __init__(self, columns: int) -> None:
        # In memory if there is room: on a disk, each round's updates would also be written out.
        roomy = _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > _ROOM
        self.folder = Path(tempfile.mkdtemp(prefix="fedaudio-", dir=_MEMORY if roomy else None))
        resource_tracker.register(str(self.folder), "folder")  # Removed even if this process is killed.
        self._columns, self._rows = columns, SharedRows(self.folder, columns)
        self._examples: weakref.WeakKeyDictionary[Examples, str] = weakref.WeakKeyDictionary()

    def store(self, pickled: bytes) -> Path:
        (path := self.folder / uuid.uuid4().hex).write_bytes(pickled)
        return path

    def pack(self, values: list[Any]) -> list[Message]:
        """A message for each value. They hold until the next call."""
        vectors: dict[int, tuple[int, Tensor]] = {}

        def pointer(part: Any) -> int | str | None:
            if isinstance(part, Examples):
                return self._path_of(part)
            if isinstance(part, Tensor) and part.shape == (self._columns,) and part.dtype == torch.float32:
                return vectors.setdefault(id(part), (len(vectors), part))[0]
            return None

        pickles = [dumps(value, pointer) for value in values]
        rows = self._rows.take(len(vectors))
        for row, vector in vectors.values():
            rows[row] = vector.detach()
        return [(self._rows.path, pickled) for pickled in pickles]

    def _path_of(self, examples: Examples) -> str:
        if examples not in self._examples:
            self._examples[examples] = str(path := self.store(pickle.dumps(examples)))
            weakref.finalize(examples, path.unlink, missing_ok=True)
        return self._examples[examples]

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        resource_tracker.unregister(str(self.folder), "folder")


class _Pickler(pickle.Pickler):
    pointer: Callable[[Any], Any]

    def persistent_id(self, part: Any) -> Any:
        return self.pointer(part)

    def reducer_override(self, part: Any) -> Any:
        # torch's own way is slow, and takes along all that a view is cut from.
        return (torch.from_numpy, (part.detach().numpy(),)) if isinstance(part, Tensor) else NotImplemented


def dumps(value: Any, pointer: Callable[[Any], Any] = lambda part: None) -> bytes:
    pickler = _Pickler(file := io.BytesIO())
    pickler.pointer = pointer
    pickler.dump(value)
    return file.getvalue()


# The rest is the workers' side.
_kept: dict[Path, Any] = {}


def kept(path: Path, load: Callable[[Path], Any]) -> Any:
    """Loaded once, and forgotten some time after the parent has deleted the file."""
    if path not in _kept:
        for gone in [old for old in _kept if not old.exists()]:
            del _kept[gone]
        _kept[path] = load(path)
    return _kept[path]


def mapped_rows(path: Path, columns: int) -> np.ndarray:
    flat = kept(path, lambda path: np.asarray(np.memmap(path, np.float32, "r+")))
    return flat.reshape(-1, _stride(columns))[:, :columns]


class Unpacker(pickle.Unpickler):
    def __init__(self, message: Message, columns: int) -> None:
        super().__init__(io.BytesIO(message[1]))
        self._rows = mapped_rows(message[0], columns)

    def persistent_load(self, pointer: int | str) -> Any:
        if isinstance(pointer, str):
            return kept(Path(pointer), lambda path: pickle.loads(path.read_bytes()))
        return torch.from_numpy(self._rows[pointer])
