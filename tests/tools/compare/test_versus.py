import json
import uuid

import pytest

from harness.cluster.batches import bulk_load
from harness.deploy.export.export import export
from harness.runs.run import Run
from harness.study.configs import build_configs
from harness.tools.compare.versus import compare
from harness.tools.corpora.transfer import transfer_rows
from harness.tuning.tune import tune
from harness.util.errors import ClusterError, InputError, StudyError
from tests.support.engines import require
from tests.support.made_up import generate, run_command, user_index, write_study

DOCUMENTS, TEXTS, ROWS = generate()
ANSWERS = {query: document for query, document, grade in ROWS if grade}


@pytest.fixture(scope="module")
def run(main_url, tmp_path_factory):
    """BM25 sees titles alone, and so answers every second query."""
    folder = tmp_path_factory.mktemp("versus")
    return tune(write_study(folder, fields=["title"]), url=main_url, out=folder / "run", trials=5)


def write_run(path, queries):
    """A system that answers the queries that BM25 does not, and is wrong on the others."""
    hits = {query: ["d0", "d1"] if int(query[1:]) % 2 else [ANSWERS[query], "d0"] for query in queries}
    path.write_text("".join(f"{q} Q0 {d} {n} {3 - n} x\n" for q in hits for n, d in enumerate(hits[q], 1)))
    return path


def figure(versus, system="other"):
    return next(row for row in versus.rows if (row["system"], row["group"]) == (system, "all"))


def test_without_another_system_the_runs_own_sides_are_shown(run):
    ended = run_command("compare", run.path)
    assert ended.returncode == 0, ended.stderr
    assert all(word in ended.stdout for word in ("nDCG@10 (linear gain)", "RR@10", "train", "validation", "Verdict"))
    assert json.loads(run_command("compare", run.path, "--json").stdout)["comparison"] == run.result["comparison"]
    assert "--fuse goes with --with" in run_command("compare", run.path, "--fuse").stderr


def test_a_runs_own_export_ties_on_every_query(run, tmp_path):
    export(run, format="trec", out=tmp_path / "own.run")
    versus = compare(run, tmp_path / "own.run")
    assert {(row["gain"], row["wins"], row["losses"]) for row in versus.rows} == {(0, 0, 0)}
    assert figure(versus)["bm25"] == pytest.approx(run.result["validation"][run.recommended])
    assert (versus.unique, versus.missing_queries) == ([], [])


def test_missing_queries_score_nothing_and_each_sides_own_finds_are_listed(run, tmp_path):
    held_out = run.result["split"]["validation"]
    even = [query for query in held_out if not int(query[1:]) % 2]
    versus = compare(run, write_run(tmp_path / "other.run", set(held_out) - {even[0]}))
    assert versus.missing_queries == [even[0]]
    assert figure(versus)["score"] == pytest.approx((len(even) - 1) / len(held_out))
    found = versus.found_by_one().groupby("found_by")["document"].agg(set)
    assert found["other"] == {ANSWERS[query] for query in even[1:]}
    assert found["bm25"] == {ANSWERS[query] for query in held_out if query not in even}


@pytest.mark.parametrize("options", [{"fuse": True}, {"fusion": "rrf", "depth": 10}])
def test_a_fusion_keeps_what_each_side_finds(run, tmp_path, main_url, options):
    url = main_url if "fuse" in options else "http://127.0.0.1:1"  # The stored rankings need no cluster.
    versus = compare(run, write_run(tmp_path / "other.run", TEXTS), url=url, **options)
    assert figure(versus)["score"] < 0.7
    assert figure(versus, "fused")["score"] == pytest.approx(1)


def test_a_fusion_and_a_transfer_call_the_same_queries_long_as_the_run_did(run, tmp_path, main_url, monkeypatch):
    routed, other, lengths = Run(run.path), Run(run.path), []
    routed.result["routing"] = "A query of 7 or more words, split at white space, is long."
    other.result["name"] = "other"

    def noting(study, *rest):
        lengths.append(study.by_length)
        return build_configs(study, *rest)

    monkeypatch.setattr("harness.tuning.workspace.build_configs", noting)
    compare(routed, write_run(tmp_path / "other.run", TEXTS), url=main_url, fuse=True)
    transfer_rows([routed, other], url=main_url)
    assert lengths == [7, 7, False]


def test_validation_queries_do_not_steer_the_weight(run, tmp_path):
    options, split = {"fusion": "rrf", "depth": 10}, run.result["split"]
    honest = compare(run, write_run(tmp_path / "a.run", TEXTS), **options)
    perfect = "".join(f"{query} Q0 {ANSWERS[query]} 1 1 x\n" for query in split["validation"])
    (tmp_path / "b.run").write_text(write_run(tmp_path / "b.run", split["train"]).read_text() + perfect)
    assert compare(run, tmp_path / "b.run", **options).fusion == honest.fusion
    with pytest.raises(InputError, match="tuned on training queries"):
        compare(run, write_run(tmp_path / "c.run", split["validation"]), **options)


def test_other_ids_and_misplaced_options_are_refused(run, tmp_path):
    (tmp_path / "other.run").write_text("".join(f"{query} Q0 doc-7 1 1 x\n" for query in TEXTS))
    with pytest.raises(InputError, match=r"ranks no judged document.*'doc-7'"):
        compare(run, tmp_path / "other.run")
    with pytest.raises(StudyError, match="go with a search"):
        compare(run, tmp_path / "other.run", index="products")


@pytest.fixture
def answers(tmp_path):
    """A queries file whose columns lead straight to each answer."""
    rows = [f'{query},{text},"[""{ANSWERS[query]}""]"' for query, text in TEXTS.items()]
    (tmp_path / "queries.csv").write_text("\n".join(["id,query,wanted", *rows]))
    return tmp_path / "queries.csv"


@pytest.mark.parametrize(
    "search",
    [
        '{"ids": {"values": "{{wanted}}"}}',
        '{"source": {"query": {"ids": {"values": "{{wanted}}"}}}}',
        '{"query": {"ids": {"values": {{#toJson}}wanted{{/toJson}} }}}',
    ],
)
def test_a_search_runs_on_the_cluster_with_columns_of_the_queries_file(run, main_url, tmp_path, answers, search):
    (tmp_path / "search.json").write_text(search)
    with pytest.raises(InputError, match="--queries"):
        compare(run, tmp_path / "search.json", url=main_url)
    versus = compare(run, tmp_path / "search.json", url=main_url, queries=answers)
    assert figure(versus)["score"] == pytest.approx(1)
    assert 0 < versus.latency["other"]["p50_ms"] <= versus.latency["other"]["p95_ms"]


def test_a_search_pipeline_is_used(run, main_cluster, main_url):
    require(main_cluster, "search-pipeline-common")
    name, search = f"pipeline-{uuid.uuid4().hex}", {"multi_match": {"query": "{{query}}", "fields": ["title", "text"]}}
    only_one = {"request_processors": [{"filter_query": {"query": {"ids": {"values": []}}}}]}
    with user_index(main_cluster) as index:
        main_cluster.request("PUT", f"/_search/pipeline/{name}", body=only_one)
        try:
            assert figure(compare(run, search, url=main_url, index=index, search_pipeline=name))["score"] == 0
        finally:
            main_cluster.request("DELETE", f"/_search/pipeline/{name}")
        plain = compare(run, search, url=main_url, index=index)
        assert figure(plain)["score"] > 0.3
        assert plain.latency.keys() == {"bm25", "other"}
        with pytest.raises(ClusterError, match=name):
            compare(run, search, url=main_url, index=index, search_pipeline=name)


def test_knn_and_hybrid_searches_on_elasticsearch(run, cluster, engine_url, tmp_path):
    if cluster.info.distribution != "elasticsearch" or cluster.info.release < (8, 8):
        pytest.skip("needs an engine with kNN search")
    vectors = {document: [float(position), 1.0] for position, document in enumerate(DOCUMENTS)}
    rows = [{"_id": query, "text": text, "vector": vectors[ANSWERS[query]]} for query, text in TEXTS.items()]
    (tmp_path / "queries.jsonl").write_text("\n".join(map(json.dumps, rows)))
    vector = {"type": "dense_vector", "dims": 2, "index": True, "similarity": "l2_norm"}
    vector["index_options"] = {"type": "hnsw", "m": 16, "ef_construction": 100}  # The default rounds to 8 bits.
    index = f"vectors-{uuid.uuid4().hex}"
    cluster.request("PUT", f"/{index}", body={"mappings": {"properties": {"vector": vector}}})
    try:
        bulk_load(cluster, index, ((key, {**source, "vector": vectors[key]}) for key, source in DOCUMENTS.items()))
        knn = {"knn": {"field": "vector", "query_vector": "{{vector}}", "k": 10, "num_candidates": 500}}
        for search in (knn, knn | {"query": {"match": {"title": "{{query}}"}}}):
            versus = compare(run, search, url=engine_url, index=index, queries=tmp_path / "queries.jsonl")
            assert figure(versus)["score"] == pytest.approx(1)
    finally:
        cluster.request("DELETE", f"/{index}")
