"""Brings downloads into the data folder, so that each is either whole or not there."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from fedaudio.components.files import Download
from fedaudio.components.staging import Staging
from fedaudio.errors import UserError
from fedaudio.progress import say
from fedaudio.storage import digest


def absent(downloads: Iterable[Download], data: Path) -> list[Download]:
    """Those whose place is free, each once. A download never replaces anything."""
    return list({each.folder: each for each in downloads if not _is_taken(data / each.folder)}.values())


def _is_taken(place: Path) -> bool:
    return any(place.iterdir()) if place.is_dir() else place.exists()


def fetch_all(downloads: Iterable[Download], data: Path) -> bool:
    """Whether all arrived. One that fails says why, and stops no other."""
    failures = 0
    for download in downloads:
        try:
            fetch(download, data)
        except (UserError, OSError) as error:
            say(f"{download.title} was not fetched: {error}", "red")
            failures += 1
    return not failures


def fetch(download: Download, data: Path) -> None:
    place = data / download.folder
    # Hidden, so that no search finds it; on the same disk, so that one rename completes it.
    work = data / ".downloads" / digest(download.folder)
    work.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command, which is fetching {download.title}.")
        lock.acquire()
    try:
        if _is_taken(place):
            return
        say(f"Fetching {download}")
        staging = Staging(work / "files", work / "scratch")
        staging.folder.mkdir(parents=True, exist_ok=True)
        download.fetch(staging)
        place.parent.mkdir(parents=True, exist_ok=True)
        staging.folder.replace(place)
        shutil.rmtree(work)
        say(f"{download.title} is in {place}")
    finally:
        lock.release()
