"""Writing files so that a kill never leaves half of one, and naming them by their contents."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` once the block has ended well."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_durably(path: Path, contents: bytes | memoryview) -> None:
    """Whole even if the machine loses power."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


def digest(*values: object) -> str:
    """32 hex digits that stand for some JSON values."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
