"""Fetches files into a folder that nothing reads until it is complete."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fedaudio.errors import UserError
from fedaudio.progress import progress, say
from fedaudio.storage import digest

Verify = Callable[[Path], object]
"""Raises UserError for a file that is not what it should be, which is then not kept."""

_RETRIES = 3
_CONNECTIONS = 8
_SECONDS_OF_SILENCE = 60


@dataclass(frozen=True)
class Staging:
    """A download in progress. A file that arrived whole in an earlier attempt is not fetched again."""

    folder: Path
    scratch: Path
    """For archives and unfinished files. It is deleted at the end."""

    def file(self, url: str, name: str, checksum: str | None = None, verify: Verify | None = None) -> Path:
        """Fetch one file as `name`. The checksum is written as "sha256:..." or "md5:..."."""
        return self._fetch(url, self._inside(name), checksum, verify, shown=name)

    def files(self, urls: Mapping[str, str], verify: Verify | None = None) -> None:
        """Fetch many small files, by name, several at a time."""

        def fetch(name: str) -> None:
            self._fetch(urls[name], self._inside(name), verify=verify)

        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            with progress(f"{len(urls):,} files", len(urls)) as advance:
                for _ in pool.map(fetch, urls):
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)

    def archive(self, url: str, checksum: str | None = None, top: str = "") -> None:
        """Fetch a tar or zip archive and unpack it. With `top`, keep only what that folder of it holds."""
        name = url.partition("?")[0].rpartition("/")[2]
        packed = self._fetch(url, self.scratch / digest(url), checksum, shown=name)
        unpacked = self.scratch / "unpacked"
        shutil.rmtree(unpacked, ignore_errors=True)
        say(f"Unpacking {name}")
        try:
            _unpack(packed, unpacked)
            if not (unpacked / top).is_dir():
                raise ValueError(f"it holds no folder {top}")
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            packed.unlink()
            raise UserError(f"{url} cannot be unpacked: {str(error).splitlines()[0].rstrip(':')}.") from error
        shutil.copytree(unpacked / top, self.folder, copy_function=shutil.move, dirs_exist_ok=True)
        packed.unlink()

    def _inside(self, name: str) -> Path:
        path = self.folder / name
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise UserError(f"{name} would lie outside the download's folder.")
        return path

    def _fetch(
        self,
        url: str,
        path: Path,
        checksum: str | None = None,
        verify: Verify | None = None,
        shown: str | None = None,
    ) -> Path:
        import pooch  # Slow to import, and a run never needs it.
        import requests

        if path.exists():
            return path
        key = digest(str(path))
        store = pooch.Pooch(
            self.scratch / "incoming", "", {key: checksum}, {key: url}, retry_if_failed=_RETRIES
        )
        pooch.get_logger().setLevel("WARNING")
        try:
            arrived = Path(store.fetch(key, downloader=lambda url, to, _: _stream(url, Path(to), shown)))
        except requests.RequestException as error:
            status = error.response is not None and f"HTTP {error.response.status_code}"
            raise UserError(f"{url} could not be fetched ({status or type(error).__name__}).") from error
        except ValueError as error:
            raise UserError(
                f"{url} arrived damaged, or has changed: its checksum is not {checksum}."
            ) from error
        try:
            if verify:
                verify(arrived)
        except UserError as error:
            arrived.unlink()
            raise UserError(str(error).replace(str(arrived), url)) from error
        path.parent.mkdir(parents=True, exist_ok=True)
        return arrived.replace(path)


def _stream(url: str, path: Path, shown: str | None) -> None:
    import requests

    with ExitStack() as stack:
        response = stack.enter_context(requests.get(url, stream=True, timeout=_SECONDS_OF_SILENCE))
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0))
        advance = stack.enter_context(progress(shown, size)) if shown and size else int
        path.unlink()  # A temporary file is private, and a data folder is often shared.
        with path.open("wb") as file:
            for chunk in response.iter_content(1 << 20):
                advance(file.write(chunk))


def _unpack(packed: Path, folder: Path) -> None:
    """Nothing lands outside `folder`: zipfile drops `..` and makes no links, and the filter refuses both."""
    folder.mkdir()
    if zipfile.is_zipfile(packed):
        with zipfile.ZipFile(packed) as archive:
            archive.extractall(folder)
    else:
        with tarfile.open(packed) as tar:
            tar.extractall(folder, filter="data")
