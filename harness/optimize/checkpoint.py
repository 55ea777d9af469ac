"""Finished batches of trials on disk, so that an interrupted study resumes.

The search is deterministic. Run again, it asks for the same batches, and gets them from here until it is caught up.
"""

import contextlib
import io
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from harness.optimize.task import Evaluation
from harness.ranking.parameters import Settings
from harness.util.files import value_hash, write_atomically
from harness.util.locations import capture_dir
from harness.util.progress import notice

_KEPT_SECONDS = 30 * 24 * 3600

Evaluate = Callable[[Sequence[Settings]], Evaluation]


class Checkpoint:
    def __init__(self, key: str) -> None:
        """`key` must change with anything that can change a trial's scores."""
        self._folder = capture_dir() / f"trials-{key[:32]}"
        self._earlier = set(self._folder.glob("*.npz"))
        self.recalled = 0

    def around(self, evaluate: Evaluate, part: str) -> Evaluate:
        def checkpointed(batch: Sequence[Settings]) -> Evaluation:
            path = self._folder / f"{value_hash([part, [settings.as_json() for settings in batch]])[:32]}.npz"
            if evaluation := self._load(path):
                if not self.recalled:
                    notice("Resuming an interrupted run of this study.")
                self.recalled += len(batch)
                return evaluation
            evaluation, buffer = evaluate(batch), io.BytesIO()
            np.savez(buffer, **evaluation._asdict())
            with contextlib.suppress(OSError):  # The run goes on, and only cannot be resumed.
                write_atomically(path, buffer.getvalue())
            return evaluation

        return checkpointed

    def forget(self) -> None:
        """Delete this run's trials, and those of runs that nobody came back to."""
        shutil.rmtree(self._folder, ignore_errors=True)
        for folder in self._folder.parent.glob("trials-*"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)

    def _load(self, path: Path) -> Evaluation | None:
        if path in self._earlier:
            # A damaged archive raises errors of many kinds, and each only means that the batch is run again.
            with contextlib.suppress(Exception), np.load(path) as stored:
                return Evaluation(**stored)
        return None
