"""Where the harness keeps things between runs, and where its bundled files are."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """Things that can be made again: engines and captures."""
    return Path(os.environ.get("BM25_HARNESS_CACHE") or platformdirs.user_cache_dir("bm25-harness"))


def capture_dir() -> Path:
    """Captured statistics, and the trials of unfinished runs."""
    return Path(os.environ.get("BM25_HARNESS_CAPTURE_CACHE") or cache_dir() / "captures")


def data_dir() -> Path:
    """Things that cannot be made again: saved winners and validation ledgers."""
    return Path(os.environ.get("BM25_HARNESS_HOME") or platformdirs.user_data_dir("bm25-harness"))


def bundled_dir(name: str) -> Path:
    """`index_templates` or `docker`, inside the installed package or beside it in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "bundled" / name
    return installed if installed.is_dir() else package.parent / name
