"""A damaged cache and a full disk."""

import errno
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import harness
from harness.replay.snapshot import Snapshot
from harness.runs import registry
from harness.tuning import capture_cache
from harness.util.errors import RunError
from harness.util.locations import capture_dir
from tests.support.made_up import write_study


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10_000), st.integers(1, 255), st.booleans())
def test_any_damage_makes_a_cached_capture_a_miss(position, bits, cut):
    capture_cache.save("key", Snapshot(1, dfs=False, keys=["a", "b"], position=[0, 1]))
    assert capture_cache.load("key").keys == ["a", "b"]
    (path,) = capture_dir().glob("*.snapshot")
    content = bytearray(path.read_bytes())
    position %= len(content)
    content[position] ^= bits
    path.write_bytes(content[:position] if cut else content)
    assert capture_cache.load("key") is None


def test_a_cached_capture_that_disagrees_is_captured_again(main_url, tmp_path, monkeypatch):
    study, load = write_study(tmp_path, queries=30), capture_cache.load
    first = harness.tune(study, url=main_url, out=tmp_path / "first")

    def stale(key):
        snapshot = load(key)
        snapshot.statistics["text"].document_frequency[:] += 5
        return snapshot

    monkeypatch.setattr(capture_cache, "load", stale)
    second = harness.tune(study, url=main_url, out=tmp_path / "second")
    assert (second.result["evaluator"], second.read("trials.jsonl")) == ("replay", first.read("trials.jsonl"))


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_names_the_run_folder_and_the_work_resumes(main_url, tmp_path, monkeypatch):
    study, write = write_study(tmp_path, queries=30), Path.write_bytes
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", lambda path, data: (no_room if "jsonl" in path.name else write)(path, data))
        with pytest.raises(RunError, match=f"{tmp_path / 'run'} could not be written: No space left"):
            harness.tune(study, url=main_url, out=tmp_path / "run")
    assert not list(tmp_path.glob("*run*"))
    run = harness.tune(study, url=main_url, out=tmp_path / "run")
    assert run.result["resumed_trials"] >= run.result["trials"] - 1
    assert run.result["looks"] == 1


def test_a_run_stands_when_it_cannot_be_saved_by_name(main_url, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "save", no_room)
    with pytest.warns(UserWarning, match="The run is complete"):
        run = harness.tune(write_study(tmp_path, queries=30), url=main_url, out=tmp_path / "run")
    assert harness.verify(run).ok
