import fnmatch
import re
from pathlib import Path

from pydantic import field_validator

from fedaudio import UserError
from fedaudio_builtin.datasets.listing import audio_below
from fedaudio_builtin.datasets.own import Entry, OwnCorpus, composed, shared_folders

_EXAMPLE = "'(?P<label>[^_]+)_(?P<speaker>[^_]+)_'"
_NESTED_EXAMPLE = "'(?P<label>[^/]+)/(?P<speaker>[^/]+)/[^/]+$'"


class Folder(OwnCorpus):
    """Your own recordings, as root/<label>/*.wav or with the label and the speaker in their names."""

    root: Path
    """The folder that holds them."""
    pattern: str | None = None
    """A regular expression, looked for in each file's name, with groups named `label`, `speaker` or both.

    Other named groups are columns, as in a manifest. With a `/`, it is looked for in the path below `root`.
    """
    ignore: tuple[str, ...] = ()
    """Glob patterns for paths below `root` to leave out, such as "_background_noise_/*"."""

    @field_validator("pattern")
    @classmethod
    def _has_named_groups(cls, pattern: str | None) -> str | None:
        try:
            if pattern is None or re.compile(pattern).groupindex:
                return pattern
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        raise ValueError(f"should have a named group, as in {_EXAMPLE}")

    def entries(self, root: Path) -> list[Entry]:
        files = {
            composed(name): path
            for name, path in audio_below(root).items()
            if not any(fnmatch.fnmatchcase(name + path.suffix, glob) for glob in self.ignore)
        }
        if not files:
            raise UserError(f"{root} holds no audio files.")
        # A root that is too high only adds the same folders to every name.
        shared = shared_folders(list(files), "/")
        pattern = re.compile(composed(self.pattern or ""))
        whole_path = "/" in re.sub(r"\[\^.*?\]", "", pattern.pattern)
        groups = {group: group.casefold() for group in pattern.groupindex}
        entries = []
        for name, path in files.items():
            text = name if whole_path else name.rpartition("/")[2]
            found = pattern.search(text) or pattern.search(text + path.suffix)
            if not found:
                raise UserError(
                    f"{path} does not fit dataset.pattern. Mend either, or list the file in dataset.ignore."
                )
            cells = {column: found[group] for group, column in groups.items() if found[group]}
            if "label" not in groups.values():
                cells["label"] = _folder_label(name[shared:], path)
            elif "label" not in cells:
                raise UserError(f"{path}: dataset.pattern finds an empty label.")
            entries.append(Entry(name[shared:], path, cells, name))
        return entries


def _folder_label(name: str, path: Path) -> str:
    label, *rest = name.split("/")
    if not rest:
        raise UserError(
            f"{path} is not in one of several label folders. Move it, list it in dataset.ignore, or take "
            f"labels from the files' names, as with dataset.pattern = {_EXAMPLE}"
        )
    if len(rest) > 1:
        raise UserError(
            f"{path} is in several folders, and any could be its label. "
            f"Say which, as with dataset.pattern = {_NESTED_EXAMPLE}"
        )
    return label
