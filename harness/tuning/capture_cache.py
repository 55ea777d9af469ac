"""Snapshots on disk, under a fingerprint of the index and the queries."""

import contextlib
import hashlib
import os
import pickle
from pathlib import Path

from harness.replay.snapshot import Snapshot
from harness.util.files import file_hash, value_hash, write_atomically
from harness.util.locations import capture_dir
from harness.util.progress import notice

MAX_BYTES = 2 * 10**9
_DIGEST_BYTES = 32


def _path(key: str) -> Path:
    # A snapshot means what the code that made it meant.
    package = Path(__file__).parent.parent
    code = [
        file_hash(file) for folder in ("replay", "cluster/capture") for file in sorted((package / folder).glob("*.py"))
    ]
    return capture_dir() / f"{value_hash([key, code])[:32]}.snapshot"


def _digest(key: str, content: bytes | memoryview) -> bytes:
    """A changed byte may still unpickle, to wrong statistics."""
    digest = hashlib.sha256(key.encode())
    digest.update(content)
    return digest.digest()


def load(key: str) -> Snapshot | None:
    path = _path(key)
    try:
        # Unpickling runs code, so only the user's own files are trusted.
        if hasattr(os, "getuid") and path.stat().st_uid != os.getuid():
            return None
        path.touch()
        stored = memoryview(path.read_bytes())
    except OSError:
        return None
    content = stored[_DIGEST_BYTES:]
    if stored[:_DIGEST_BYTES] == _digest(key, content):
        with contextlib.suppress(Exception):  # One that another release of NumPy wrote can fail in any way.
            return pickle.loads(content)
    notice("The cached capture cannot be read, so the index is captured again.")
    return None


def save(key: str, snapshot: Snapshot) -> None:
    """The least recently used snapshots make room. A cache that cannot be written is no reason to stop."""
    with contextlib.suppress(OSError):
        capture_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        content = pickle.dumps(snapshot, pickle.HIGHEST_PROTOCOL)
        write_atomically(_path(key), _digest(key, content) + content)
        size = 0
        for position, path in enumerate(
            sorted(capture_dir().glob("*.snapshot"), key=lambda path: -path.stat().st_mtime)
        ):
            size += path.stat().st_size
            if position and size > MAX_BYTES:
                path.unlink()
