"""The extra servers that other tests rely on."""

import psycopg

from harness.cluster.client import connect
from tests.support.shop import shop


def test_postgres_answers_queries(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("select inet_server_addr()::text").fetchone() == ("127.0.0.1/32",)


def test_the_secured_engine_hides_documents_and_fields(secured):
    with shop(secured.admin) as made:
        limits = {"query": {"ids": {"values": ["d1"]}}, "field_security": {"grant": ["title"]}}
        with connect(secured.user({"indices": [{"names": ["*"], "privileges": ["all"], **limits}]})) as cluster:
            (hit,) = cluster.request("GET", f"/{made.alias}/_search")["hits"]["hits"]
    assert list(hit["_source"]) == ["title"]


def test_the_knn_engine_finds_a_neighbour(knn_url):
    field = {"type": "knn_vector", "dimension": 2, "method": {"name": "hnsw", "engine": "lucene"}}
    with connect(knn_url) as cluster:
        definition = {"settings": {"knn": True, "number_of_replicas": 0}, "mappings": {"properties": {"v": field}}}
        cluster.request("PUT", "/neighbours", body=definition)
        try:
            for name, vector in {"near": [1, 1], "far": [9, 9]}.items():
                cluster.request("PUT", f"/neighbours/_doc/{name}", body={"v": vector}, params={"refresh": True})
            query = {"size": 1, "query": {"knn": {"v": {"vector": [0, 0], "k": 1}}}}
            assert cluster.request("POST", "/neighbours/_search", body=query)["hits"]["hits"][0]["_id"] == "near"
        finally:
            cluster.request("DELETE", "/neighbours")
