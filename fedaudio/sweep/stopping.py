"""Ctrl-C and SIGTERM: runs get a few seconds to end their round and save."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stop:
    """A second signal, the end of the grace, or one that comes with nothing to save, interrupts at once."""

    def __init__(self) -> None:
        self.requested = False
        self._unsaved = 0
        self._deadline = threading.Timer(GRACE_SECONDS, int)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Ends with KeyboardInterrupt if a signal came."""
        in_main = threading.current_thread() is threading.main_thread()  # No other thread gets signals.
        before = {number: signal.signal(number, self._on_signal) for number in _SIGNALS if in_main}
        try:
            yield
        finally:
            self._deadline.cancel()
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
        self.raise_if_requested()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """For a block that watches `requested`."""
        self._unsaved += 1
        try:
            yield
        finally:
            self._unsaved -= 1

    def raise_if_requested(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    def _on_signal(self, *_: object) -> None:
        first, self.requested = not self.requested, True
        # Set again each time, so that tidying up, such as an upload, cannot hold the command either.
        self._deadline.cancel()
        self._deadline = threading.Timer(GRACE_SECONDS, os.kill, (os.getpid(), signal.SIGINT))
        self._deadline.daemon = True
        self._deadline.start()
        if not (first and self._unsaved):
            raise KeyboardInterrupt
