"""A server's private folder. Engines refuse to run as root, so root hands them to another account."""

import fcntl
import grp
import os
import pwd
import random
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from harness.util.errors import EngineError
from harness.util.locations import cache_dir

_PREFIX = "bm25-harness-server-"
_MARKER = "claimed"
_PASSING_IDS = range(61184, 65520)  # Those that systemd, too, lends to a service for as long as it runs.


def _unused_id() -> int:
    taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
    for process in psutil.process_iter(["uids", "gids"], ad_value=()):
        taken.update(process.info["uids"], process.info["gids"])
    return random.SystemRandom().choice([number for number in _PASSING_IDS if number not in taken])


def server_account(*, private: bool = False) -> tuple[int, int] | None:
    """The user and group to run a server as, or None for our own."""
    if os.geteuid() != 0:
        return None
    if private:  # Other programs run as `nobody` too, and could read its files.
        number = _unused_id()
        return number, number
    try:
        nobody = pwd.getpwnam("nobody")
    except KeyError:
        raise EngineError(
            "The engine cannot run as root, and this system has no account 'nobody'. Run as another user."
        ) from None
    return nobody.pw_uid, nobody.pw_gid


def _suits_others(folder: Path) -> bool:
    return (
        os.access(folder, os.W_OK)
        and all(path.stat().st_mode & stat.S_IXOTH for path in (folder, *folder.parents))
        and not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)
    )


def _parent_folder() -> Path:
    if os.geteuid() != 0:
        folder = cache_dir().resolve() / "servers"
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    # /var/tmp comes before /tmp, which is often held in memory.
    for name in (os.environ.get("TMPDIR"), "/var/tmp", "/tmp"):
        if name and _suits_others(folder := Path(name).resolve()):
            return folder
    raise EngineError("The engine's account can run programs from no temporary folder. Set TMPDIR to one where it can.")


def _remove_abandoned(parent: Path) -> None:
    """Remove our folders that outlived their watchdog, as after a power cut."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(descriptor).st_uid == os.geteuid() and (folder / _MARKER).exists():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(descriptor)


def claim_folder(account: tuple[int, int] | None) -> tuple[Path, int]:
    """A new folder, and a descriptor that marks it as in use for as long as any process holds it."""
    parent = _parent_folder()
    _remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    (folder / _MARKER).touch()
    if account:
        os.chown(folder, -1, account[1])
        folder.chmod(0o710)
    return folder, descriptor


def _link_or_copy(source: str, target: str) -> None:
    mode = Path(source).stat().st_mode
    readable = 0o555 if mode & stat.S_IXUSR else 0o444
    # A link shares its permissions with the user's file, so only a copy may be opened up.
    if mode & readable == readable and not mode & 0o022:
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copyfile(source, target)
    Path(target).chmod(readable)


def mirror(tree: Path, target: Path) -> None:
    """Make a read-only twin of `tree` that other accounts can read, leaving the original as it is."""
    shutil.copytree(tree, target, symlinks=True, copy_function=_link_or_copy)
    for folder, _, _ in os.walk(target):
        Path(folder).chmod(0o755)


def hand_over(tree: Path, account: tuple[int, int]) -> None:
    for path in [*tree.rglob("*"), tree]:
        os.chown(path, *account, follow_symlinks=False)
