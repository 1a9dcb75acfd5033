"""Reads a corpus once, to name its bad files before any training and to fingerprint its audio."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedaudio.audio import check_audio
from fedaudio.components.base import identity
from fedaudio.components.corpus import Clip, Corpus
from fedaudio.components.dataset import Dataset
from fedaudio.data.cache import cache_folder
from fedaudio.errors import UserError, first_few
from fedaudio.progress import progress
from fedaudio.storage import digest, file_digest, write_text
from fedaudio.workers import Workers

# Fixed, so that features have the same bits for any number of workers.
_CLIPS_A_CHUNK = 32
_CLIPS_A_CHECK = 256  # A check is so quick that smaller tasks are mostly overhead.


class Survey(NamedTuple):
    fingerprint: str
    """A digest of the audio, the same for any copy of it."""
    faults: dict[str, str]
    """Why a clip cannot be read, by its id."""


def map_chunks[Item, Result](
    work: Callable[[Sequence[Item]], Result],
    clips: Sequence[Item],
    workers: Workers,
    description: str,
    size: int = _CLIPS_A_CHUNK,
) -> Iterator[Result]:
    """`work` on each run of clips, in the workers. The results come in order."""
    chunks = [clips[start : start + size] for start in range(0, len(clips), size)]
    with progress(description, len(chunks)) as advance, closing(workers.map(work, chunks)) as results:
        for result in results:
            yield result
            advance(1)


def readable(dataset: Dataset, corpus: Corpus, workers: Workers) -> tuple[Corpus, str]:
    """The corpus to train on, and its fingerprint. Bad clips are an error unless the dataset skips them."""
    fingerprint, faults = survey(dataset, corpus, workers)
    if not faults:
        return corpus, fingerprint
    reasons = list(dict.fromkeys(faults.values()))
    if len(faults) == len(corpus.clips):
        raise UserError(f"None of the {len(faults):,} clips can be read. The first is {reasons[0]}.")
    if dataset.skip_unreadable:
        return corpus.skipping(faults), fingerprint
    raise UserError(
        f"{len(faults):,} of {len(corpus.clips):,} clips cannot be read. Mend or remove them, or leave them "
        f"out with --set dataset.skip_unreadable=true:\n{first_few(reasons, 5)}"
    )


def survey(dataset: Dataset, corpus: Corpus, workers: Workers, afresh: bool = False) -> Survey:
    """Reads every clip. The result is remembered until a file is touched, or `afresh` is asked for."""
    clips = corpus.clips
    reader = identity(dataset) if _has_own_reader(dataset) else None
    listing = digest(reader, [clip.id for clip in clips], [clip.span for clip in clips])
    paths = [clip.path for clip in clips if clip.path]
    if dataset.synthetic and not paths:
        return Survey(listing, {})  # Generated audio is all in the options and the code.
    memo = _memo(listing, paths)
    if not afresh and len(paths) == len(clips) and (recalled := _recall(memo)):
        known = Survey(*recalled)
        # A fault may have passed, as when a disk was away, so the bad clips are tried again.
        if _check(dataset, [clip for clip in clips if clip.id in known.faults])[1] == known.faults:
            return known
    digests: list[str | None] = []
    faults: dict[str, str] = {}
    checked = map_chunks(partial(_check, dataset), clips, workers, "Checking audio", _CLIPS_A_CHECK)
    for some_digests, some_faults in checked:
        digests += some_digests
        faults |= some_faults
    # A long recording is digested once, however many clips are cut from it.
    cut = [clip.path for clip in clips if clip.path and clip.span and clip.id not in faults]
    result = Survey(digest(listing, digests, list(map(cache(file_digest), cut))), faults)
    _remember(memo, result)
    return result


def fingerprint_files(paths: Sequence[Path]) -> str:
    """A digest of the files' contents, in this order. It is remembered until one is touched."""
    memo = _memo("files", paths)
    if not (fingerprint := _recall(memo)):
        try:
            _remember(memo, fingerprint := digest([file_digest(path) for path in paths]))
        except OSError as error:
            raise UserError(f"{error.filename}: {error.strerror}") from error
    return str(fingerprint)


def _remember(memo: Path, value: object) -> None:
    write_text(memo, json.dumps([value, digest(value)]))


def _recall(memo: Path) -> Any:
    """None if it is absent or damaged."""
    try:
        value, checksum = json.loads(memo.read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return value if digest(value) == checksum else None


def _memo(subject: str, paths: Sequence[Path]) -> Path:
    """Where to keep what is known of these files as they now are."""
    stamps = hashlib.sha256()
    for name in map(os.fsencode, paths):
        try:
            status = os.stat(name)  # noqa: PTH116
        except OSError:
            stamps.update(b"%s\0absent\0" % name)
        else:
            # The change time catches a replacement that keeps the size and the modification time.
            stamps.update(b"%s\0%d %d %d\0" % (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    folder = cache_folder() / "fingerprints"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / digest(subject, stamps.hexdigest())


def _check(dataset: Dataset, clips: Sequence[Clip]) -> tuple[list[str | None], dict[str, str]]:
    digests: list[str | None] = []
    faults = {}
    for clip in clips:
        try:
            digests.append(_check_one(dataset, clip))
        except UserError as error:
            faults[clip.id] = str(error)
            digests.append(None)
    return digests, faults


def _check_one(dataset: Dataset, clip: Clip) -> str:
    if clip.path is None:
        return hashlib.sha256(np.asarray(dataset.read(clip)).tobytes()).hexdigest()
    if _has_own_reader(dataset):
        dataset.read(clip)
    else:
        check_audio(clip.path, clip.span)
    return "part of a file" if clip.span else file_digest(clip.path)


def _has_own_reader(dataset: Dataset) -> bool:
    return type(dataset).read is not Dataset.read
