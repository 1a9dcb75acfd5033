"""Reads a corpus once, to name its bad files before any training and to fingerprint its audio."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from fedaudio.components.base import identity
from fedaudio.components.corpus import Clip, Corpus
from fedaudio.components.dataset import Dataset
from fedaudio.data.cache import cache_folder
from fedaudio.errors import UserError, first_few
from fedaudio.progress import progress
from fedaudio.storage import digest, file_digest, write_text
from fedaudio.workers import Workers

Result = TypeVar("Result")

# Fixed, so that features have the same bits for any number of workers.
_CLIPS_A_CHUNK = 32


def map_chunks(
    work: Callable[[Sequence[Clip]], Result], clips: Sequence[Clip], workers: Workers, description: str
) -> Iterator[Result]:
    """`work` on each run of clips, in the workers. The results come in order."""
    chunks = [clips[start : start + _CLIPS_A_CHUNK] for start in range(0, len(clips), _CLIPS_A_CHUNK)]
    with workers.pool() as pool, progress(description, len(chunks)) as advance:
        for result in pool.map(work, chunks):
            yield result
            advance(1)


def fingerprint(dataset: Dataset, corpus: Corpus, workers: Workers) -> str:
    """A digest of the audio, the same for any copy of it. It is remembered until a file is touched."""
    clips = corpus.clips
    listing = digest(identity(dataset), [(clip.id, clip.span) for clip in clips])
    stamps = [_stamp(clip.path) for clip in clips]
    if dataset.synthetic and not any(clip.path for clip in clips):
        return listing  # Generated audio is all in the options and the code.
    memo = cache_folder() / "fingerprints" / digest(listing, stamps)
    if all(stamps) and memo.exists():
        return memo.read_text()
    digests, faults = [], []
    for some_digests, some_faults in map_chunks(partial(_check, dataset), clips, workers, "Checking audio"):
        digests += some_digests
        faults += some_faults
    if faults:
        count = f"{len(faults):,} of {len(clips):,} clips"
        raise UserError(f"{count} cannot be read. Mend or remove them:\n{first_few(faults, 5)}")
    result = digest(listing, digests)
    memo.parent.mkdir(parents=True, exist_ok=True)
    write_text(memo, result)
    return result


def _stamp(path: Path | None) -> object:
    try:
        # The change time catches a replacement that keeps the size and the modification time.
        return path and (str(path), (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    except OSError:
        return None  # The check names the file.


def _check(dataset: Dataset, clips: Sequence[Clip]) -> tuple[list[str], list[str]]:
    digests, faults = [], []
    for clip in clips:
        try:
            samples = np.asarray(dataset.read(clip))
            digests.append(
                file_digest(clip.path) if clip.path else hashlib.sha256(samples.tobytes()).hexdigest()
            )
        except UserError as error:
            faults.append(str(error))
    return digests, faults
