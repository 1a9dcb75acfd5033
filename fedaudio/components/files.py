"""What a plugin needs on disk, and how it can be fetched."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from rich.filesize import decimal

from fedaudio.components.base import Component
from fedaudio.components.staging import Staging


def data_folder(given: str | Path | None = None) -> Path:
    chosen = given or os.environ.get("FEDAUDIO_DATA") or platformdirs.user_data_path("fedaudio")
    return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 (Path's own raises for ~typo)


@dataclass(frozen=True)
class Download:
    """A corpus, or some weights, that `fedaudio data download` can fetch."""

    title: str
    folder: str
    """Where it goes, relative to the data folder."""
    licence: str
    size: int | None
    """Roughly how many bytes are fetched, if that is known."""
    fetch: Callable[[Staging], object]
    """Fills the staging folder, which becomes `folder` only if this returns."""

    @property
    def shown_size(self) -> str:
        return decimal(self.size) if self.size else "size unknown"

    def __str__(self) -> str:
        return f"{self.title} ({self.shown_size}; {self.licence})"


class NeedsFiles(Component):
    """A plugin that may read files of its own, such as weights or recordings of noise."""

    def files(self, data: Path) -> Sequence[Path]:
        """Find the files, given the data folder, or raise Unavailable. It never fetches.

        Called before any work: keep what later calls need in a private attribute. The files' contents are
        part of the run's identity and of the cache's key.
        """
        return ()

    def downloads(self) -> Sequence[Download]:
        """What would put those files in the data folder."""
        return ()
