"""The parent of a server: ends it and removes its folder once nobody needs it, however its owner died.

Run as `python -m harness.cluster.engine.watchdog FOLDER`. It follows the plan that `Server.launch` sends it.
For a private server it is also the relay.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.cluster.engine import children, isolation, relay
from harness.cluster.engine.processes import ProcessId, find

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 5


def _is_needed(plan: dict[str, Any], folder: Path) -> bool:
    if find(ProcessId(*plan["owner"])):
        return True
    try:
        return plan["lease"] is not None and folder.name.encode() in Path(plan["lease"]).read_bytes()
    except OSError:
        return False


def _end(server: subprocess.Popen[bytes], stop_signal: int) -> None:
    if server.poll() is None:
        os.killpg(server.pid, stop_signal)
        try:
            server.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def watch(folder: Path) -> None:
    stop_requests: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, frame: stop_requests.append(received))
    try:
        plan = children.read_order()
        if plan["secret"]:
            isolation.enter_private_network()
        user, group = plan["account"] or (None, None)
        server = subprocess.Popen(
            plan["command"],
            stdin=subprocess.DEVNULL,
            cwd=plan["cwd"],
            env=plan["environment"],
            user=user,
            group=group,
            extra_groups=None if user is None else [],
            start_new_session=True,
            preexec_fn=children.die_with_parent,
        )
        try:
            if plan["secret"]:
                listener = socket.socket(fileno=plan["listener"])
                threading.Thread(target=relay.serve, args=(listener, plan["secret"]), daemon=True).start()
            while not stop_requests and server.poll() is None and _is_needed(plan, folder):
                time.sleep(_POLL_SECONDS)
        finally:
            _end(server, plan["stop_signal"])
    except OSError as error:
        print(error)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    watch(Path(sys.argv[1]))
