import pytest

from harness.cluster.batches import bulk_load, multi_search, scan, term_vectors
from harness.cluster.client import connect
from harness.util.errors import ClusterError
from tests.support.proxy import fail_search, proxy, rewrite
from tests.support.replay_indices import VECTOR, temporary_index
from tests.support.shop import documents, shop

pytestmark = pytest.mark.usefixtures("quick_retries")
REJECTED = {"error": {"type": "es_rejected_execution_exception", "reason": "queue is full"}, "status": 429}
FAULTS = {
    "rejected": REJECTED,
    "timed out": {"timed_out": True},
    "failed shard": {
        "_shards": {"total": 2, "successful": 1, "failed": 1, "failures": [{"reason": REJECTED["error"]}]}
    },
    "missing shard": {"_shards": {"total": 2, "successful": 1, "failed": 0}},
}


@pytest.fixture(scope="module")
def made(cluster):
    with shop(cluster, count=200, shards=2) as made:
        yield made


def title(number):
    return {"query": {"match": {"title": str(number)}}}


def test_responses_come_in_order_and_may_be_empty(cluster, made):
    found = multi_search(cluster, made.alias, [title(number) for number in range(201)])
    assert [answer["hits"]["hits"] for answer in found] == [[{"_id": f"d{number}"}] for number in range(200)] + [[]]


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_failed_search_inside_a_200_is_retried_and_then_named(engine_url, made, fault):
    with proxy(engine_url, fail_search(fault | {"hits": {"hits": []}}, times=2)) as front:
        (answer,) = multi_search(connect(front.url), made.alias, [title(7)])
        assert answer["hits"]["hits"] == [{"_id": "d7"}]
    with proxy(engine_url, fail_search(fault)) as front, pytest.raises(ClusterError, match="query 'oak desk'"):
        multi_search(connect(front.url), made.alias, [title(7)], names=["oak desk"])


def test_a_lasting_failure_is_not_retried(engine_url, made):
    with proxy(engine_url) as front, pytest.raises(ClusterError, match=r"query 'deep'.*window is too large"):
        multi_search(connect(front.url), made.alias, [{"size": 20_000}], names=["deep"])
    assert len(front.sent("_msearch")) == 1


def test_a_scan_reads_everything_and_clears_its_scroll(engine_url, made):
    with proxy(engine_url) as front:
        pages = list(scan(connect(front.url), made.alias, {"size": 64}, keep="hits.hits._source"))
    assert {hit["_id"]: hit["_source"] for page in pages for hit in page} == dict(documents(200))
    assert front.requests[-1].matches("DELETE /_search/scroll")


@pytest.mark.parametrize("fault", [FAULTS["failed shard"], {"hits": {}}])
def test_a_scan_never_ends_short_in_silence(engine_url, made, fault):
    rule = rewrite("POST /_search/scroll", lambda answer: answer.update(fault))
    with proxy(engine_url, rule) as front, pytest.raises(ClusterError, match="Reading"):
        list(scan(connect(front.url), made.alias, {"size": 64}))


def test_failed_term_vectors_are_asked_for_again(engine_url, made):
    with proxy(
        engine_url, rewrite("_mtermvectors", lambda answer: answer["docs"][0].update(REJECTED), times=1)
    ) as front:
        found = term_vectors(connect(front.url), made.index, [{"_id": "d1"}, {"_id": "d2"}], params={"fields": "text"})
    assert [doc["term_vectors"]["text"]["terms"]["oak"]["term_freq"] for doc in found] == [2, 3]
    assert b"d2" not in front.sent("_mtermvectors")[1].body


def test_a_load_routes_the_documents_that_have_a_routing(cluster):
    with shop(cluster, count=0) as empty:
        bulk_load(cluster, empty.index, [("a", {"title": "oak", "_routing": "p"}), ("b", {"title": "pine"})])
        hits = cluster.request("GET", f"/{empty.index}/_search")["hits"]["hits"]
    assert {hit["_id"]: (hit.get("_routing"), hit["_source"]) for hit in hits} == {
        "a": ("p", {"title": "oak"}),
        "b": (None, {"title": "pine"}),
    }


def test_a_load_retries_busy_items_and_names_rejected_ones(cluster, engine_url):
    rule = rewrite("_bulk", lambda answer: answer["items"][1]["index"].update(REJECTED), times=1)
    with shop(cluster, count=0) as empty, proxy(engine_url, rule) as front:
        assert bulk_load(connect(front.url), empty.index, documents(3)) == 3
        assert front.sent("_bulk")[1].body.startswith(b'{"index":{"_id":"d1"}}')
        with pytest.raises(ClusterError, match=r"document 'odd'.*title"):
            bulk_load(cluster, empty.index, [("odd", {"title": {"not": "text"}})])


def test_a_scan_leaves_an_index_of_vectors_readable(knn_url):
    # Ending a scroll on this index would close its vector files.
    mappings = {"properties": {"vector": VECTOR["opensearch"], "year": {"type": "integer"}}}
    body = {"settings": {"knn": True, "number_of_shards": 2}, "mappings": mappings}
    documents = {str(number): {"vector": [number, 1, 2], "year": number % 3} for number in range(90)}
    with connect(knn_url) as cluster, temporary_index(cluster, body, documents) as index:
        hits = [hit for page in scan(cluster, index, {"size": 30}) for hit in page]
        assert {hit["_id"]: hit["_source"] for hit in hits} == documents
        assert len(hits) == len(documents)
        by_year = [hit["sort"] for page in scan(cluster, index, {"size": 20, "sort": ["year"]}) for hit in page]
        assert by_year == sorted([document["year"]] for document in documents.values())
        assert all(cluster.request("GET", f"/{index}/_doc/{number}")["found"] for number in range(10))
        assert not cluster.request("GET", "/_search/point_in_time/_all").get("pits")
