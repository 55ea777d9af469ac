"""The harness holds millions of small objects and makes few cycles, so most garbage collections are wasted."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

RARE_COLLECTIONS = (200_000, 50, 100)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(*RARE_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
