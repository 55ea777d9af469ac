"""The proof that a scratch index or template is the harness's own, and whether its run is still alive."""

import contextlib
import os
import re
import socket
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from harness.util.errors import StudyError
from harness.util.files import value_hash

PREFIX_VARIABLE = "BM25_HARNESS_SCRATCH_PREFIX"
DEFAULT_PREFIX = "bm25-harness-scratch-"
MARK = "bm25_harness_scratch"
HEARTBEAT_SECONDS = 120.0
LEASE_SECONDS = 3600.0


def prefix() -> str:
    """How the name of every scratch index, alias and template begins."""
    given = os.environ.get(PREFIX_VARIABLE, "").strip() or DEFAULT_PREFIX
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", given):
        raise StudyError(
            f"{PREFIX_VARIABLE} is {given!r}, which cannot begin an index's name. Use up to 100 lower-case letters, "
            "digits, '.', '_' and '-', with a letter or digit first and no '*', as in search-team-scratch-."
        )
    return given


def _machine() -> str:
    """The same only where process ids mean the same, which two containers under one host name do not share."""
    parts = [socket.gethostname()]
    try:
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    except OSError:
        parts.append(str(uuid.getnode()))
    return value_hash(parts)[:16]


def mark(run: str) -> dict[str, Any]:
    """The `_meta` of something that this process makes now, for the run with this token."""
    started = psutil.Process().create_time()
    owner = {"run": run, "machine": _machine(), "pid": os.getpid(), "started": started, "heartbeat": time.time()}
    return {MARK: owner | {"started_after_boot": started - psutil.boot_time()}}


def ended_mark(run: str) -> dict[str, Any]:
    """For what a run could not remove: anyone may, even while this process lives."""
    return {MARK: mark(run)[MARK] | {"machine": "", "heartbeat": 0}}


def owner_of(name: str, meta: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The mark counts only under a name with its own token in it, so a user's copy of a scratch index has no owner."""
    owner = meta.get(MARK)
    named = re.fullmatch(rf"{re.escape(prefix())}([0-9a-f]{{16}})-\d+", name)
    complete = isinstance(owner, Mapping) and owner.keys() >= {"run", "machine", "pid", "started", "heartbeat"}
    return owner if named and owner and complete and owner["run"] == named[1] else None


def is_alive(owner: Mapping[str, Any]) -> bool:
    if owner["machine"] == _machine():
        with contextlib.suppress(psutil.AccessDenied):
            try:
                process = psutil.Process(owner["pid"])
                started = process.create_time()
                # Setting the clock moves one of these two, and which one depends on the system.
                shifts = (started - owner["started"], started - psutil.boot_time() - owner["started_after_boot"])
                return min(map(abs, shifts)) < 2 and process.status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False
    return time.time() - owner["heartbeat"] < LEASE_SECONDS
