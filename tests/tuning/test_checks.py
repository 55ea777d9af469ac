"""What is found out about an index and its queries before a study starts."""

import pandas as pd
import pytest

from harness.cluster.rejections import representatives
from harness.data.types import Query
from harness.tools.check.check import check
from harness.tuning.preview import preview
from harness.tuning.tune import tune
from harness.util.errors import ClusterError
from tests.support.proxy import proxy
from tests.support.replay_indices import temporary_index

WORDS = ["oak", "pine", "lamp", "sofa", "rug", "shelf", "stool", "bench", "clock", "vase"]
TEXT = {"type": "text"}
BODY = {
    "settings": {"similarity": {"mine": {"type": "LMDirichlet"}}},
    "mappings": {
        "properties": {
            "title": {"type": "text", "index_phrases": True},
            "model": {"type": "text", "similarity": "mine"},
            "flag": {"type": "text", "similarity": "boolean"},
            "typed": {"type": "search_as_you_type"},
            "year": {"type": "integer"},
            "attrs": {"type": "flat_object"},
            "topics": {"type": "rank_features"},
            "parts": {"type": "nested", "properties": {"name": TEXT, "unused": TEXT}},
        }
    },
}


@pytest.fixture(scope="module")
def index(main_cluster):
    documents = {
        f"d{n}": dict.fromkeys(("title", "model", "flag", "typed"), f"{word} table")
        | {"year": n, "attrs": {"kind": word}, "parts": [{"name": word}, {"name": "leg"}]}
        for n, word in enumerate(WORDS)
    }
    with temporary_index(main_cluster, BODY, documents) as name:
        yield name


def study(index, *texts, **keys):
    rows = [{"query": text, "doc_id": f"d{n % 10}", "grade": 1} for n, text in enumerate([*WORDS, *texts])]
    return {"name": "checks", "index": index, "judgments": pd.DataFrame(rows)} | keys


def query_string(text):
    return {"query_string": {"query": text, "fields": ["title^{{title=2}}"]}}


def test_a_rejected_query_is_named_before_anything_is_written(index, main_url, tmp_path):
    raw = study(index, "face/off: travolta", "oak OR", query=query_string("{{query}}"))
    with proxy(main_url) as seen, pytest.raises(ClusterError) as raised:
        tune(raw, url=seen.url, out=tmp_path / "run")
    assert not [request for request in seen.requests if request.writes]
    for expected in ("'face/off: travolta'", "'oak OR'", "{{query_escaped}}"):
        assert expected in str(raised.value)
    assert check(raw, url=main_url).problems == [str(raised.value)]
    with pytest.raises(ClusterError, match="face/off"):
        preview(raw, url=main_url)
    assert check(raw | {"query": query_string("{{query_escaped}}")}, url=main_url).ok


@pytest.mark.parametrize(
    ("texts", "fields", "way_out"),
    [([], ["title", "year"], "lenient: true"), ([" ".join(f"w{n}" for n in range(1100))], ["title"], "Shorten")],
)
def test_other_rejections_have_their_own_way_out(index, main_url, texts, fields, way_out):
    query = {"multi_match": {"query": "{{query}}", "fields": fields}}
    assert way_out in check(study(index, *texts, query=query), url=main_url).problems[0]


def test_only_plain_texts_stand_for_one_another():
    texts = ["red oak", "white pine", "oak", "oak OR", "year:oak", "note:oak", "3 oak"]
    queries = [Query(text, text) for text in texts] + [Query("since", "oak", params={"since": "never"})]
    assert {query.id for query in queries} - {query.id for query in representatives(queries)} == {"red oak"}


def test_a_similarity_other_than_bm25_is_named(index, main_url):
    notes = "\n".join(check(study(index, fields=["title", "model", "flag"]), url=main_url).notes)
    assert "'model' is LMDirichlet, not BM25, so k1 and b are not tuned" in notes
    assert "'flag' is boolean, not BM25" in notes
    assert "'title'" not in notes


def test_nested_fields_are_counted_in_their_objects(index, main_url):
    nested = {"nested": {"path": "parts", "query": {"multi_match": {"query": "{{query}}", "fields": ["parts.*"]}}}}
    checked = check(
        study(index, query={"bool": {"should": [{"multi_match": {"query": "{{query}}"}}, nested]}}), url=main_url
    )
    assert checked.ok
    assert checked.summary["index"]["field_documents"]["parts.name"] == 10
    assert [note for note in checked.notes if "empty" in note] == [
        "The field 'parts.unused' is empty in every document."
    ]


def test_keys_and_sub_fields_that_no_mapping_lists_are_tuned(index, main_url, tmp_path):
    implied = study(index, "oak table", fields=["flag", "attrs.kind", "typed._2gram"], query_types=["best_fields"])
    assert check(implied, url=main_url).summary["index"]["field_documents"]["attrs.kind"] == 10
    run = tune(implied, url=main_url, out=tmp_path / "run", trials=12, read_only=True)
    assert {"boost.attrs.kind", "boost.typed._2gram"} <= run.settings("tuned").values.keys()
    assert run.result["evaluator"] == "replay"
    assert "Did you mean 'typed._" in check(study(index, fields=["typed._5gram"]), url=main_url).problems[0]
