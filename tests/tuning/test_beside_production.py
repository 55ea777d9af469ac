"""A study on a cluster that is watched, restricted or busy. Tests that change a cluster share their own engine."""

import contextlib
import re
import threading

import pytest

import harness
from harness.cluster import client
from harness.cluster import scratch as scratch_module
from harness.cluster.client import connect
from harness.cluster.indices import count
from harness.cluster.scratch import Scratch, clean
from harness.util.errors import ClusterError
from tests.support.conditions import ALLOCATION, configure, slow_snapshot
from tests.support.made_up import user_index, write_study
from tests.support.proxy import proxy, refuse
from tests.support.shop import definition, documents, eventually

SIMILARITY_ONLY = {
    "queries": 30,
    "parameters": {"b": [0, 0.4], "boost": 1, "tie_breaker": 0},
    "query_types": "best_fields",
}
TRIALS = {"replay": 100, "live": 12}


def scratch_on(cluster):
    return list(cluster.find("/bm25-harness-scratch-*", params={"expand_wildcards": "all"}))


@contextlib.contextmanager
def on_call(cluster):
    """Polls the health throughout. A new shard is yellow while it starts, but none may be red or lack a node."""
    seen, ended = [], threading.Event()

    def poll():
        while not ended.wait(0.01):
            seen.append(cluster.request("GET", "/_cluster/health"))

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    assert len(seen) > 10
    assert [health for health in seen if health["status"] == "red" or health["unassigned_shards"]] == []


def tune(url, alias, folder, evaluator):
    study = write_study(folder, index=alias, **SIMILARITY_ONLY)
    run = harness.tune(study, url=url, out=folder / "run", trials=TRIALS[evaluator], evaluator=evaluator)
    assert run.result["evaluator"] == evaluator
    assert run.trials()["b.text"].nunique() > 1 and run.trials()["score"].nunique() > 1
    return run


@pytest.mark.parametrize("evaluator", TRIALS)
@pytest.mark.parametrize(("nodes", "replicas"), [("lone_url", 0), ("two_node_url", 1)])
def test_health_is_never_red_and_no_shard_waits(request, tmp_path, evaluator, nodes, replicas):
    url = request.getfixturevalue(nodes)
    settings = {"number_of_shards": 2, "number_of_replicas": replicas}
    with connect(url) as cluster, user_index(cluster, settings=settings) as alias:
        cluster.request("GET", "/_cluster/health", params={"wait_for_status": "green"})
        with on_call(cluster):
            tune(url, alias, tmp_path, evaluator)
        assert scratch_on(cluster) == []


def test_disabled_closing_and_forced_zones_do_not_stop_a_study(lone, lone_url, tmp_path):
    zones = {"balance": True, "attributes": "zone", "force.zone.values": "a,b,c"}
    with user_index(lone) as alias:
        configure(lone, {"cluster.indices.close.enable": False, f"{ALLOCATION}.awareness": zones})
        with on_call(lone), proxy(lone_url) as watched:
            tune(watched.url, alias, tmp_path, "live")
    assert len(watched.sent("_clone")) > 1


def test_a_study_works_where_cloning_is_refused_and_keeps_to_its_prefix(lone, lone_url, tmp_path, monkeypatch):
    monkeypatch.setenv("BM25_HARNESS_SCRATCH_PREFIX", "team-")
    with user_index(lone) as alias, proxy(lone_url, refuse("_clone")) as watched:
        with on_call(lone):
            copied = tune(watched.url, alias, tmp_path / "copied", "live")
        cloned = tune(lone_url, alias, tmp_path / "cloned", "live")
    assert (copied.read("trials.jsonl"), copied.rankings) == (cloned.read("trials.jsonl"), cloned.rankings)
    written = {request.path for request in watched.requests if request.writes}
    assert written and all(re.match("(/_index_template)?/team-", path) for path in written)


@pytest.mark.parametrize("unreadable", ["", "_nodes/data", "_nodes/data|_cluster/"])
def test_a_node_past_the_low_watermark_gets_a_copy_as_it_refuses_a_clone(lone, lone_url, unreadable, monkeypatch):
    configure(lone, {f"{ALLOCATION}.disk.watermark": {"low": "1000tb", "high": "2kb", "flood_stage": "1kb"}})
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0.001)
    rules = [refuse(unreadable)] if unreadable else []
    with proxy(lone_url, *rules) as watched, Scratch(connect(watched.url)) as scratch:
        index = scratch.load(definition(), documents(50))
        # A new node learns the room on its disk only after half a minute.
        shard, path = {"index": index, "shard": 0, "primary": True}, "/_cluster/allocation/explain"
        shown = {"include_disk_info": True, "filter_path": "cluster_info.nodes.*.node_name"}
        eventually(lambda: lone.request("POST", path, params=shown, body=shard))
        twin = scratch.clone(index, definition(similarity={"default": {"type": "BM25", "k1": 3}}))
        assert count(lone, twin) == 50
        assert lone.request("GET", "/_cluster/health")["status"] == "green"
    assert (len(watched.sent("_clone")), len(watched.sent("_bulk"))) == (len(rules), 2)


def test_nothing_is_created_while_allocation_is_off(lone):
    configure(lone, {f"{ALLOCATION}.enable": "none"})
    with Scratch(lone) as scratch:
        assert "enable is none" in scratch.probe()


def test_a_snapshot_loses_no_result_and_scratch_goes_after_it(lone, lone_url, repositories, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch_module, "SNAPSHOT_WAIT_SECONDS", 0)
    with user_index(lone) as alias, slow_snapshot(lone, repositories) as (start, end):

        def snapshot_before_the_first_clone_goes(request):
            if request.matches("^DELETE /bm25") and len(watched.sent("^DELETE /bm25")) == 2:
                start()

        with proxy(lone_url, snapshot_before_the_first_clone_goes) as watched:
            assert harness.verify(tune(watched.url, alias, tmp_path, "live")).ok
        assert 0 < len(scratch_on(lone)) <= 3 < len(watched.sent("_clone"))
        with pytest.raises(ClusterError, match="A snapshot holds them"):
            clean(lone)
        end()
        clean(lone)
    assert scratch_on(lone) == []


def test_removal_waits_for_a_snapshot_that_ends_soon(lone, lone_url, repositories):
    with slow_snapshot(lone, repositories) as (start, end), proxy(lone_url) as watched:

        def end_once_refused():
            eventually(lambda: watched.sent("^PUT .*_mapping"))
            end()

        ending = threading.Thread(target=end_once_refused)
        with Scratch(connect(watched.url)) as scratch:
            scratch.load(definition(), documents(500))
            start()
            ending.start()
        ending.join()
    assert scratch_on(lone) == []


def test_a_role_that_hides_documents_gets_no_copy(secured, tmp_path):
    with user_index(secured.admin) as alias:
        reading = {"names": [f"{alias}*"], "privileges": ["read", "view_index_metadata", "indices:admin/analyze"]}
        making = {"names": ["bm25-harness-scratch-*"], "privileges": ["all"]}
        whole = secured.user({"indices": [reading, making]})
        part = secured.user({"indices": [reading | {"query": {"range": {"popularity": {"gt": 10}}}}, making]})
        assert tune(whole, alias, tmp_path, "live").change("tuned").similarities
        study = write_study(tmp_path, index=alias, queries=30)
        run = harness.tune(study, url=part, out=tmp_path / "part", trials=4, evaluator="live")
    assert not run.change("tuned").similarities
    assert any("Document-level security" in note for note in run.result["notes"])
