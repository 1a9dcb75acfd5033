"""CUDA graphs: a step's hundred or so kernels, launched as one."""

import gc
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import torch

_MOST = 512


class Graphs:
    """Work runs plainly the first time, which compiles its kernels. It is recorded the second time."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        # One pool for all is safe, as no graph leaves a result in it.
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        """Work with the same key must do the same, to the same tensors."""
        if key in self._seen and key not in self._graphs and len(self._graphs) < _MOST:
            with (
                _no_collection(),
                torch.cuda.graph(graph := torch.cuda.CUDAGraph(), self._pool, self._stream),
            ):
                work()
            self._graphs[key] = graph
        if key in self._graphs:
            self._graphs[key].replay()
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream), never_waiting():
                work()
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)
        self._seen.add(key)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing an old graph is not allowed while another is recorded."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def never_waiting() -> Iterator[None]:
    """Waiting for the device raises. Here that is harmless; while recording, it would spoil CUDA's state."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # The mode calls itself a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
