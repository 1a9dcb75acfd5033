"""The pool of single-threaded processes that decodes audio, extracts features and trains clients."""

import atexit
import functools
import gc
import importlib
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from pathlib import Path

import cloudpickle
import loky
from loky.process_executor import TerminatedWorkerError

from fedaudio.errors import UserError

# Left alone, glibc hands each step's activations back to the kernel and faults them in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
_ENVIRONMENT = KEEP_FREED_MEMORY | {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
_IDLE_SECONDS = 600
_ATTEMPTS = 3

_versions: dict[str, set[int]] = {}


class Workers:
    """Started on first use, and kept between calls."""

    def __init__(self, count: int | None = None) -> None:
        self.count: int = count or loky.cpu_count(only_physical_cores=True)

    @functools.cached_property
    def _arguments(self) -> tuple[object, ...]:
        """loky replaces its workers when these change, so none runs outdated code."""
        return os.getpid(), tuple(sys.path), _count_edits()

    @contextmanager
    def pool(self) -> Iterator[Executor]:
        executor = loky.get_reusable_executor(
            self.count, timeout=_IDLE_SECONDS, initializer=_start, initargs=self._arguments, env=_ENVIRONMENT
        )
        try:
            yield executor
        except BaseException:
            # Tasks still queued would hold up the exit, or write into the next run's buffers.
            executor.shutdown(kill_workers=True)
            raise

    def map[Item, Result](self, work: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result]:
        """The results, in order. If a worker dies, new ones do what is missing, so `work` may be repeated."""
        done = 0
        for _ in range(_ATTEMPTS):
            with suppress(TerminatedWorkerError), self.pool() as pool:
                for result in pool.map(work, items[done:]):
                    yield result
                    done += 1
                return
        raise UserError(
            f"A worker process died {_ATTEMPTS} times over. If memory ran out, try fewer --workers. "
            "If a plugin crashed, --engine reference may show where."
        )

    @contextmanager
    def started_early(self) -> Iterator[None]:
        """For a command: the workers import their libraries while it imports its own, and end with it."""
        # It needs a core for that, so the last worker joins when the work begins.
        warnings.filterwarnings("ignore", "Trying to resize an executor")
        with Workers(max(self.count - 1, 1)).pool() as pool:
            pool.submit(int)
            yield
        loky.get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@contextmanager
def imported_for_good() -> Iterator[None]:
    """Spares the garbage collector from searching what is made here, now or later: all of torch."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)  # Or Triton would print its objects as leaks.
        gc.enable()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keeps this process off the workers' cores, and its sums in one order on any machine."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _count_edits() -> int:
    """How many changes have been seen in the files of imported modules, as when a notebook reloads one."""
    sent_whole = cloudpickle.list_registry_pickle_by_value()
    for name in sys.modules.keys() - sent_whole:
        with suppress(KeyError, OSError, TypeError):
            file = vars(sys.modules[name])["__file__"]
            _versions.setdefault(file, set()).add(Path(file).stat().st_mtime_ns)
    return sum(len(seen) - 1 for seen in _versions.values())


def _start(parent: int, *_: object) -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # A terminal or Slurm tells all; the parent decides.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    # loky would take memory-mapped features for a leak, and restart the worker.
    loky.process_executor._USE_PSUTIL = False
    # It then collects garbage every second, which is slow unless the big imports are set aside.
    with imported_for_good():
        importlib.import_module("lightning")
        torch = importlib.import_module("torch")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
