import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from fedaudio.audio import read_audio
from fedaudio.components.base import Component
from fedaudio.components.corpus import Clip, Corpus
from fedaudio.components.files import Download
from fedaudio.errors import Unavailable, UserError, first_few

_DEPTHS = ("", "*/", "*/*/")


class Dataset(Component):
    """Lists a corpus's clips, classes and folds."""

    root: Path | None = None
    """The corpus's folder. By default it is looked for in the data folder."""
    skip_unreadable: bool = False
    """Leave out clips that cannot be read, and record them. Otherwise they stop the run before it starts."""

    incidental: ClassVar[set[str]] = {"root", "skip_unreadable"}
    folder: ClassVar[str] = ""
    """The corpus's usual folder name. Any name that contains it matches, case and punctuation aside."""
    landmarks: ClassVar[tuple[str, ...]] = ()
    """Glob patterns, one of which matches inside the corpus's folder. With none, nothing is searched."""
    how_to_get: ClassVar[str] = ""
    """Shown when the corpus is missing."""
    download: ClassVar[Download | None] = None
    """How `fedaudio data download` fetches the corpus, if it can."""
    synthetic: ClassVar[bool] = False
    """Whether the audio is generated. Tables and records then say so."""

    @abstractmethod
    def load(self, root: Path) -> Corpus:
        """List the corpus in `root`, without decoding audio. Raise UserError if it is malformed."""

    def read(self, clip: Clip) -> Tensor:
        """The clip's samples: float32, mono, 16 kHz."""
        if clip.path is None:
            raise UserError(
                f"{type(self).__name__} gives clip {clip.id} no path, so it must override `read`."
            )
        return read_audio(clip.path, clip.span)

    def downloads(self) -> Sequence[Download]:
        """Nothing where `root` is set, since a download goes to the data folder."""
        return [self.download] if self.download and not self.root else []

    def find(self, data: Path) -> Path:
        """The corpus's folder: up to two levels below `root`, or below its namesake in `data`."""
        root = self.root and self.root.expanduser()
        if not self.landmarks:
            return root or data / self.folder
        if root:
            found = list(self._copies(root, _DEPTHS))
        else:
            named = [path for path in sorted(data.glob("[!.]*")) if _bare(self.folder) in _bare(path.name)]
            # The usual name comes first, so that a download is used even beside a miniature of it.
            found = list(self._copies(data / self.folder, _DEPTHS)) if self.folder else []
            found = found or [copy for path in named for copy in self._copies(path, _DEPTHS)]
            found = found or list(self._copies(data, _DEPTHS[:1]))
        if not found:
            where, reason = root or data / self.folder, ""
            if where.is_dir():
                reason = f", where nothing matches {' or '.join(self.landmarks)}"
            elif not where.parent.exists():
                reason = ", and the folder above it does not exist"
            raise Unavailable(f"Not found in {where}{reason}. {self.how_to_get}".strip())
        if len({path.resolve() for path in found}) > 1:  # A link to a copy is not another copy.
            copies = first_few([str(path) for path in found])
            raise UserError(f"There are several copies. Choose one with dataset.root:\n{copies}")
        return found[0]

    def _copies(self, top: Path, depths: tuple[str, ...]) -> Iterator[Path]:
        """The shallowest folders that hold a landmark."""
        for depth in depths:
            folders = sorted(top.glob(depth)) if depth else [top]
            copies = [
                folder
                for folder in folders
                if not any(part.startswith((".", "__MACOSX")) for part in folder.relative_to(top).parts)
                and any(any(folder.glob(landmark)) for landmark in self.landmarks)
            ]
            if copies:
                yield from copies
                return


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
