"""A network of the engine's own, in which no other program can reach its HTTP or transport port.

Run as a script, it finds out whether this system grants one.
"""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def enter_private_network() -> None:
    """Move this process, which must have one thread, to a new network namespace. Its open sockets stay outside."""
    if sys.platform != "linux":
        raise OSError(0, "only Linux has them")
    user, group = os.geteuid(), os.getegid()
    # Only in a user namespace of their own may ordinary users set up a network.
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET | (_CLONE_NEWUSER if user else 0)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    if user:
        for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
            Path("/proc/self", name).write_text(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def obstacle() -> str | None:
    """Why `enter_private_network` would fail here. A child tries it, since there is no way back out."""
    trial = subprocess.run([sys.executable, "-I", __file__], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return (trial.stderr.strip() or f"exit status {trial.returncode}") if trial.returncode else None


if __name__ == "__main__":
    try:
        enter_private_network()
    except OSError as error:
        sys.exit(error.strerror)
