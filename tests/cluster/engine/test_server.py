"""The watchdog, the private folder and the dropped privileges, on small shell programs."""

import json
import os
import stat
import subprocess
import sys
import time

import psutil
import pytest

from harness.cluster.engine import folders, processes
from harness.cluster.engine.server import Server
from harness.util.errors import EngineError

SLEEPER = ["/bin/sh", "-c", "echo $$ > draft; mv draft pid; exec sleep 600"]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root hands a server to another account")


def output_of(server, name):
    file = server.work / name
    return server.wait_for(lambda: file.exists() and file.read_text())


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_an_error_in_the_block_stops_the_server_and_removes_its_folder():
    with pytest.raises(KeyboardInterrupt), Server("sleeper") as server:
        server.launch(SLEEPER)
        sleeper = processes.identify(int(output_of(server, "pid")))
        raise KeyboardInterrupt
    assert processes.find(sleeper) is None
    assert not server.folder.exists()


def test_a_server_ends_when_its_owner_is_killed():
    with subprocess.Popen(["sleep", "600"]) as owner, Server("sleeper", owner=processes.identify(owner.pid)) as server:
        try:
            server.launch(SLEEPER)
            sleeper = processes.identify(int(output_of(server, "pid")))
        finally:
            owner.kill()
        assert eventually(lambda: not server.folder.exists())
        assert processes.find(sleeper) is None


def test_a_lease_keeps_a_server_beyond_its_owner_until_it_is_deleted(tmp_path):
    lease = tmp_path / "lease"
    gone = processes.ProcessId(os.getpid(), -1)
    with Server("sleeper", owner=gone, lease=lease) as server:
        lease.write_text(json.dumps(str(server.folder)))
        server.launch(SLEEPER)
        sleeper = processes.identify(int(output_of(server, "pid")))
        time.sleep(0.5)
        assert processes.find(sleeper)
        lease.unlink()
        assert eventually(lambda: processes.find(sleeper) is None)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a process with its parent")
def test_a_killed_watchdog_takes_its_server_along_and_the_next_start_removes_the_folder():
    with Server("sleeper") as server:
        server.launch(SLEEPER)
        sleeper = processes.identify(int(output_of(server, "pid")))
        watchdog = server.detach()
    psutil.Process(watchdog.pid).kill()
    assert eventually(lambda: not processes.find(sleeper) and not processes.find(watchdog))
    with Server("first") as first, Server("second"):
        assert eventually(lambda: not server.folder.exists())
        assert first.folder.exists()


def test_a_failed_start_shows_the_log():
    with Server("Broken") as server, pytest.raises(EngineError, match=r"Broken stopped(?s:.*)no room left"):
        server.launch(["/bin/sh", "-c", "echo no room left >&2"])
        server.wait_for(lambda: None)


def test_a_server_is_not_root_and_sees_no_secrets(monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "made-up-token")
    with Server("reporter") as server:
        server.launch(["/bin/sh", "-c", "(id -u; id -G; env) > draft; mv draft facts; exec sleep 600"])
        user, groups, *environment = output_of(server, "facts").splitlines()
    assert user != "0"
    assert os.geteuid() != 0 or "0" not in groups.split()
    assert "made-up-token" not in str(environment)


def test_private_programs_run_without_being_opened_up(tmp_path):
    tree = tmp_path / "private"
    tree.mkdir(mode=0o700)
    (tree / "program").write_text("#!/bin/sh\necho ran > draft; mv draft result; exec sleep 600\n")
    (tree / "program").chmod(0o700)
    with Server("private") as server:
        server.launch([server.readable(tree) / "program"])
        assert output_of(server, "result") == "ran\n"
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tree, tree / "program")} == {0o700}


@as_root
def test_a_temporary_folder_closed_to_other_accounts_is_passed_over(tmp_path, monkeypatch):
    tmp_path.chmod(0o700)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Server("sleeper") as server:
        server.launch(SLEEPER)
        assert output_of(server, "pid")
        assert tmp_path not in server.folder.parents


@as_root
def test_folders_of_other_accounts_and_links_are_never_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_parent_folder", lambda: tmp_path)
    theirs, target, ours = (tmp_path / name for name in ("bm25-harness-server-a", "target", "bm25-harness-server-b"))
    for folder in (theirs, target, ours):
        folder.mkdir()
        (folder / "claimed").touch()
    os.chown(theirs, *folders.server_account())
    (tmp_path / "bm25-harness-server-link").symlink_to(target)
    with Server("any"):
        assert [(folder / "claimed").exists() for folder in (theirs, target, ours)] == [True, True, False]
