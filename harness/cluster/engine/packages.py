"""Installing programs from conda-forge into the user's cache."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.cluster.engine import children
from harness.util.errors import EngineError
from harness.util.locations import cache_dir
from harness.util.progress import notice, step

COMPLETE = ".complete"


def install(name: str, specs: Sequence[str], *, without: Sequence[str] = (), into: Path | None = None) -> Path:
    """The folder that holds `specs`, less the sub-folders `without`. Only the first call downloads anything."""
    cache = cache_dir().resolve()
    prefix = (into or cache / "engines") / name
    if (prefix / COMPLETE).exists():
        return prefix
    order = {
        "prefix": str(prefix),
        "downloads": str(cache / "downloads"),
        "channel": os.environ.get("BM25_HARNESS_CONDA_CHANNEL") or "conda-forge",
        "specs": specs,
        "without": without,
    }
    notice(f"{name} is not installed yet. It is downloaded once, into {cache}")
    # In a process of its own the download stops at once on Ctrl-C, and works beside a notebook's event loop.
    with (
        step(f"Installing {name}"),
        children.start(
            "harness.cluster.engine.installer", order, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as installer,
    ):
        assert installer.stdout
        reason = installer.stdout.read().decode(errors="replace").strip()
    if not (prefix / COMPLETE).exists():
        raise EngineError(
            f"Could not install {name}: {reason or 'the installer was stopped'}\n"
            "Check the network and the free disk space, name a mirror of conda-forge in BM25_HARNESS_CONDA_CHANNEL, "
            "or use a running cluster with --url."
        )
    return prefix
