"""Indices with features drawn at random, rolled out and back under writes."""

import random
import threading
from contextlib import ExitStack, contextmanager

import pytest

from harness.cluster import switching
from harness.cluster.client import connect
from harness.deploy.rollout.applying import rollback
from harness.util.errors import ClusterError
from tests.support.rollouts import ONLY_KIND_A, RENAMING, apply, look_up, pipeline, stored_count
from tests.support.shop import SHARED, shop

NAMES = [f"d{number}" for number in range(50)]
VECTORS = {
    "opensearch": {"type": "knn_vector", "dimension": 2, "method": {"name": "hnsw", "engine": "lucene"}},
    "elasticsearch": {"type": "dense_vector", "dims": 2, "similarity": "l2_norm"},
}


def draw_features(chance, distribution):
    optional = ["routing", "vectors", chance.choice(["nested", "sorting"]), "filtered alias"]
    optional += ["search pipeline", "default_pipeline", "final_pipeline"] if distribution == "opensearch" else []
    return {name for name in optional if chance.random() < 0.6} | ({"excludes"} if chance.random() < 0.15 else set())


@contextmanager
def shop_with(cluster, features, chance):
    fields, mappings, settings = dict(SHARED), {}, {}
    if "routing" in features:
        mappings["_routing"] = {"required": True}
    if "excludes" in features:
        mappings["_source"] = {"excludes": ["title"]}
    if "nested" in features:
        fields["parts"] = {"type": "nested", "properties": {"bolts": {"type": "nested"}}}
    if "sorting" in features:
        settings["sort.field"] = "kind"
    if "vectors" in features:
        fields["vector"] = VECTORS[cluster.info.distribution]
        settings |= {"knn": True} if cluster.info.distribution == "opensearch" else {}
    with ExitStack() as stack:
        shards, mappings = chance.randint(1, 3), mappings | {"properties": fields}
        made = stack.enter_context(shop(cluster, count=0, shards=shards, mappings=mappings, **settings))
        if "filtered alias" in features:
            narrow = {"filter": {"term": {"kind": "b"}}, "is_write_index": True}
            cluster.request("PUT", f"/{made.index}/_alias/{made.alias}", body=narrow)
        if "search pipeline" in features:
            name = stack.enter_context(pipeline(made, "search", chance.choice([ONLY_KIND_A, RENAMING])))
            switching.update_settings(cluster, made.index, {"index.search.default_pipeline": name})
        if ingesting := features & {"default_pipeline", "final_pipeline"}:
            appending = {"processors": [{"append": {"field": "passes", "value": "once"}}]}
            name = stack.enter_context(pipeline(made, "ingest", appending))
            switching.update_settings(cluster, made.index, dict.fromkeys(ingesting, name))
        yield made


class Writer:
    """Notes what the engine stored after each write that it acknowledged."""

    def __init__(self, made, features, seed):
        self.made, self.features, self.chance = made, features, random.Random(seed)
        self.stored = dict.fromkeys(NAMES)

    def routing(self, name):
        return f"to {int(name[1:]) % 7}" if "routing" in self.features else None

    def write(self, name):
        chance, routing = self.chance, self.routing(name)
        if self.stored[name] and chance.random() < 0.4:
            self.made.cluster.request("DELETE", f"/{self.made.alias}/_doc/{name}", params={"routing": routing})
        else:
            source = {"title": f"desk {chance.random()}", "text": "oak", "kind": chance.choice("ab")}
            source["parts"] = [{"bolts": [{"size": 1}] * chance.randrange(3)} for _ in range(chance.randrange(3))]
            source |= {"vector": [chance.randint(1, 9) / 4, 1.0]} if "vectors" in self.features else {}
            self.made.write(name, source, routing=routing)
        self.stored[name] = look_up(self.made, name, routing)

    @contextmanager
    def writing(self):
        ended, failures = threading.Event(), []

        def repeat():
            while not ended.wait(0.02):
                try:
                    self.write(self.chance.choice(NAMES))
                except Exception as error:
                    failures.extend([] if getattr(error, "kind", "") == "cluster_block_exception" else [error])

        thread = threading.Thread(target=repeat)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
        assert failures == []

    def assert_all_is_stored(self):
        assert {name: look_up(self.made, name, self.routing(name)) for name in NAMES} == self.stored
        sources = [found[2] for found in self.stored.values() if found]
        nested = sum(1 + len(part["bolts"]) for source in sources for part in source["parts"])
        assert stored_count(self.made) == len(sources) + (nested if "nested" in self.features else 0)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("engine", ["knn_url", "elasticsearch_url"])
def test_every_document_comes_through_or_nothing_changes(knn_url, elasticsearch_url, engine, seed):
    chance = random.Random(seed)
    with connect(knn_url if engine == "knn_url" else elasticsearch_url) as cluster:
        features = draw_features(chance, cluster.info.distribution) | ({"excludes"} if seed == 7 else set())
        with shop_with(cluster, features, chance) as made:
            writer = Writer(made, features, seed)
            for name in NAMES[:35]:
                writer.write(name)
            if "excludes" in features:
                before = made.indices()
                with pytest.raises(ClusterError, match="leaves fields out of _source"):
                    apply(cluster, made)
                assert made.indices() == before
                writer.assert_all_is_stored()
                return
            for move in (lambda: apply(cluster, made), lambda: rollback(cluster, made.alias)):
                with writer.writing():
                    serving = move().index
                assert made.serving() == serving
                writer.assert_all_is_stored()
            assert serving == made.index
