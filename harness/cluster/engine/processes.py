"""Naming a process so that a later one with the same pid is never taken for it."""

import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_STOP_SECONDS = 30


class ProcessId(NamedTuple):
    pid: int
    started: float


def _start_time(process: psutil.Process) -> float:
    # Linux counts from boot, and its idea of the boot's date moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)


def identify(pid: int) -> ProcessId:
    return ProcessId(pid, _start_time(psutil.Process(pid)))


def find(identity: ProcessId, *, argument: str | None = None) -> psutil.Process | None:
    """The process, if it still runs. `argument` is further proof, which also holds across a reboot."""
    try:
        process = psutil.Process(identity.pid)
        if abs(_start_time(process) - identity.started) > 0.005 or process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process if argument is None or argument in process.cmdline() else None
    except psutil.Error:
        return None


def end(identity: ProcessId, *, argument: str) -> bool:
    """Ask the process to end and wait for it. False if it is still there."""
    if process := find(identity, argument=argument):
        deadline = time.monotonic() + _STOP_SECONDS
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        while find(identity):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True
