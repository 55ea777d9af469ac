"""A cap on how fast requests reach a cluster."""

import threading
import time


class Pacer:
    """Spaces out requests evenly, so that none is saved up for a burst. Safe to share between threads."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next = time.monotonic()
        self._lock = threading.Lock()

    def wait(self, requests: int) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(self._next, now)
            self._next = start + requests * self._interval
        time.sleep(start - now)
