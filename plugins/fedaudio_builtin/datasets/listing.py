"""Finding out how much of a corpus is on disk, and which folds that allows."""

import os
from collections.abc import Sequence
from pathlib import Path

from fedaudio import Fold, UserError

# Where a clip is there in several formats, the earliest is read. The last four cannot be, and are listed
# so that they are reported, not passed over in silence.
_FORMATS = ("wav", "flac", "ogg", "mp3", "aiff", "aif", "opus", "au", "m4a", "aac", "wma", "amr")


def names_in(folder: Path) -> list[str]:
    """What a folder holds, sorted, without the hidden files that macOS leaves. Nothing if it is missing."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a Path for every name would triple the time)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}") from error
    return _visible(names)


def audio_files(folder: Path) -> dict[str, Path]:
    """A folder's audio files by name without the suffix, in that order, one file to a name."""
    return _audio_among(folder, names_in(folder))


def audio_below(folder: Path) -> dict[str, Path]:
    """The same for a folder and all those below it, by relative path. Each folder is entered once."""
    files: dict[str, Path] = {}
    entered = set()

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: {error.strerror}")

    for top, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(top)
        if (real := here.resolve()) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = _visible(folders)
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        files |= {prefix + stem: path for stem, path in _audio_among(here, _visible(names)).items()}
    return files


def _visible(names: Sequence[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith((".", "__MACOSX")))


def _audio_among(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    found = []
    for name in names:
        stem, _, suffix = name.rpartition(".")
        if stem and suffix.lower() in _FORMATS:
            found.append((stem, _FORMATS.index(suffix.lower()), name))
    files: dict[str, Path] = {}
    for stem, _, name in sorted(found):
        if stem not in files:
            files[stem] = folder / name
    return files


def cross_validation(root: Path, fold_of_clip: Sequence[int], unit: str = "fold") -> dict[int, Fold]:
    """A fold for each number that occurs. With two or more, none has an empty side."""
    folds = Fold.leave_one_out(fold_of_clip)
    if len(folds) < 2:
        present = f"only {unit} {fold_of_clip[0]} has" if folds else f"no {unit} has"
        raise UserError(
            f"{root}: {present} clips with both audio and a label. "
            f"Two {unit}s are needed, one to train on and one to test on."
        )
    return folds


def require_whole(partial: str | None) -> None:
    """For a download that has no checksum."""
    if partial:
        raise UserError(f"Only {partial} arrived.")


def shortfall(**counts: tuple[int, int]) -> str | None:
    """Those of the (present, published) counts that differ, as "3 of 10 folds, 2,598 of 8,732 clips"."""
    parts = [f"{here:,} of {whole:,} {things}" for things, (here, whole) in counts.items() if here != whole]
    return ", ".join(parts) or None
