"""Small random indices that hold what makes real ones hard to replay."""

import uuid
from contextlib import contextmanager
from dataclasses import dataclass

from harness.cluster import indices
from harness.cluster.provider import UserIndexProvider
from harness.cluster.scratch import Scratch
from harness.cluster.searching import Target, render_template
from harness.study.configs import Engine

WORDS = (
    *("red", "the", "sofa", "lamp", "of", "oak", "new", "york", "couch", "tables", "table", "tv", "art", "state"),
    *("television", "set", "ny", "running", "runs", "wi-fi", "wifi", "modern", "big", "apple", "café", "42"),
    *("bed", "rod", "sofas", "soda", "lamb", "oka", "cable", "bag"),  # Within an edit or two of the others.
)
WORDINGS = ("new york", "state of the art", "television set", "big apple", "the sofa", "red oak table")
COLOURS = ("red", "oak", "blue", "Red Oak")
_STACKED = ["sofa, couch", "tv, television", "lamp => lamp, modern"]
_MULTI_WORD = ["sofa, couch", "ny, new york, big apple", "tv, television set", "modern, state of the art"]
_FILTERS = {
    "pairs": {"type": "shingle"},
    "only_pairs": {"type": "shingle", "output_unigrams": False},
}
_MODULE_FILTERS = {
    "stacked": {"type": "synonym", "synonyms": _STACKED},
    "sausage": {"type": "synonym", "synonyms": _MULTI_WORD},
    "graph": {"type": "synonym_graph", "synonyms": _MULTI_WORD},
    "starts": {"type": "edge_ngram", "min_gram": 2, "max_gram": 4},
    "parts": {"type": "word_delimiter_graph", "catenate_all": True},
    "first_two": {"type": "limit", "max_token_count": 2},
}
_CHAINS = {"plain": [], "stopped": ["stop"], "shingled": ["pairs"], "paired": ["only_pairs"]}
_MODULE_CHAINS = {
    "stemmed": ["stop", "porter_stem"],
    "stacking": ["stacked"],
    "stacking_stemmed": ["stacked", "stop", "porter_stem"],
    "repeating": ["keyword_repeat", "porter_stem"],
    "graphing": ["graph"],
    "graphing_stemmed": ["graph", "stop", "porter_stem"],
    "graphing_ungraphed": ["sausage", "stop"],
    "prefixes": ["starts"],
    "splitting": ["parts"],
    "splitting_flat": ["parts", "flatten_graph"],
    "limited": ["first_two"],
}
# Index and search analyzers. None leaves the key out.
_PAIRS = [
    (None, None),
    ("standard", None),
    ("stopped", None),
    ("shingled", None),
    ("paired", None),
    ("plain", "stopped"),
]
_MODULE_PAIRS = [
    *[("english", None), ("stacking", None), ("stacking", "plain"), ("plain", "stacking"), ("repeating", None)],
    *[("stemmed", "stacking_stemmed"), ("prefixes", "plain"), ("plain", "splitting"), ("plain", "limited")],
    *[("graphing_ungraphed", None), ("stopped", "graphing_ungraphed"), ("splitting_flat", "splitting")],
    *[("plain", "graphing"), ("stemmed", "graphing_stemmed")] * 3,
]
UNTUNED = "untuned"  # A text field that no study tunes.
TEXT_FIELDS = ("title", "title.other", "body", "maker.name", "spec.notes", "tags", "everything", "rare")
NESTED_FIELDS = ("reviews.words", "reviews.title")
VECTOR = {"elasticsearch": {"type": "dense_vector", "dims": 3, "similarity": "l2_norm"}}
VECTOR["opensearch"] = {"type": "knn_vector", "dimension": 3, "method": {"name": "hnsw", "engine": "lucene"}}


def text(rng, length):
    weights = [1 / (rank + 3) for rank in range(len(WORDS))]
    words = rng.choices(WORDS, weights, k=length)
    return " ".join(rng.choice(WORDINGS) if rng.random() < 0.15 else word for word in words)


def _analysis(rng, modules):
    chains = _CHAINS | (_MODULE_CHAINS if modules else {})
    analyzers = {
        name: {"tokenizer": "whitespace" if "splitting" in name else "standard", "filter": ["lowercase", *chain]}
        for name, chain in chains.items()
    }
    for name in ("default", "default_search"):
        if rng.random() < 0.2:
            analyzers[name] = analyzers[rng.choice(["stopped", "shingled"])]
    return {"analyzer": analyzers, "filter": _FILTERS | (_MODULE_FILTERS if modules else {})}


def _text_mapping(rng, pair, *, combined):
    mapping = {"type": "text"} | {k: v for k, v in zip(("analyzer", "search_analyzer"), pair, strict=True) if v}
    if rng.random() < 0.12 and not combined:
        mapping["norms"] = False
    if rng.random() < 0.15:
        mapping["index_options"] = rng.choice(["docs", "freqs", "offsets"])
    if rng.random() < 0.15:
        mapping["term_vector"] = rng.choice(["yes", "with_positions_offsets"])
    if rng.random() < 0.1:
        mapping["store"] = True
    if rng.random() < 0.2 and pair[1]:
        mapping["search_quote_analyzer"] = pair[0]
    return mapping


def random_definition(rng, *, modules, combined, vectors=None):
    """With `combined`, every field has the default similarity and one analyzer, as combined_fields wants."""
    choices = _PAIRS + (_MODULE_PAIRS if modules else [])
    usual = rng.choice(choices)
    fields = {
        name: _text_mapping(rng, usual if combined or rng.random() < 0.6 else rng.choice(choices), combined=combined)
        for name in (*TEXT_FIELDS, *NESTED_FIELDS)
    }
    similarities = {UNTUNED: {"type": "BM25", "k1": 3, "b": 0.1}}
    for name in ("default",) if combined else fields:
        similarity_name = name.replace(".", "_")
        similarities[similarity_name] = {"type": "BM25", "k1": rng.choice([1.2, 0.7]), "b": rng.choice([0.75, 0.3])}
        if rng.random() < 0.2:
            similarities[similarity_name]["discount_overlaps"] = False
        if not combined:
            fields[name]["similarity"] = similarity_name
    copied = {"copy_to": "everything"} if rng.random() < 0.5 else {}
    properties = {
        "title": fields["title"] | copied | {"fields": {"other": fields["title.other"], "raw": {"type": "keyword"}}},
        "heading": {"type": "alias", "path": "title"},
        "maker": {"properties": {"name": fields["maker.name"] | copied}},
        **{name: fields[name] for name in ("body", "spec.notes", "tags", "everything", "rare")},
        "colour": {"type": "keyword"} | copied,
        "sku": {"type": "keyword"},
        UNTUNED: _text_mapping(rng, usual, combined=combined)
        | {"similarity": rng.choice(["BM25", "boolean", UNTUNED])},
        "popularity": {"type": "float"},
        "year": {"type": "integer"},
        "place": {"type": "geo_point"},
        "reviews": {
            "type": "nested",
            "properties": {name.removeprefix("reviews."): fields[name] for name in NESTED_FIELDS}
            | {"stars": {"type": "integer"}},
        },
        "series": {"type": "keyword"},
        **({"vector": VECTOR[vectors]} if vectors else {}),
        **({"rank": {"type": "rank_feature"}} if modules else {}),
    }
    settings = {
        "number_of_shards": rng.choice([1, 1, 2, 3, 5]),
        "number_of_replicas": 0,
        "refresh_interval": -1,
        "analysis": _analysis(rng, modules),
        "similarity": similarities,
        **({"knn": True} if vectors == "opensearch" else {}),
    }
    return {"settings": settings, "mappings": {"properties": properties}}


def random_vector(rng):
    return [round(rng.random(), 3) for _ in range(3)]


def random_document(rng, number, *, modules, vectors=None):
    document = {
        "title": text(rng, rng.randint(1, 4)),
        "body": text(rng, rng.choice([0, 3, 8, 20, 45, 130])),
        "maker": {"name": text(rng, 1)},
        "spec.notes": text(rng, rng.randint(0, 6)),
        "tags": [text(rng, rng.randint(0, 2)) for _ in range(rng.randint(0, 3))],
        "everything": text(rng, 2),
        UNTUNED: text(rng, 4),
        "colour": rng.sample(COLOURS, rng.randint(1, 2)),
        "popularity": round(rng.lognormvariate(1, 1) + 1, 1),
        "year": rng.randint(38, 46),
        "reviews": [
            {
                "words": text(rng, rng.choice([0, 3, 9])),
                "title": [text(rng, 1)] * rng.randint(0, 2),
                "stars": rng.randint(1, 5),
            }
            for _ in range(rng.randint(0, 4))
        ],
        "series": f"s{rng.randint(0, 14)}",
        **({"vector": random_vector(rng)} if vectors else {}),
        **({"rank": rng.randint(1, 50)} if modules else {}),
    }
    kept = {name: value for name, value in document.items() if rng.random() < 0.9}
    return kept | {"sku": f"sku-{number}"} | ({"rare": text(rng, 2)} if rng.random() < 0.03 else {})


def write(cluster, index, lines):
    answer = cluster.request("POST", f"/{index}/_bulk", params={"refresh": True}, lines=lines)
    assert not answer["errors"], answer


@contextmanager
def temporary_index(cluster, body, documents=None):
    name = f"replay-test-{uuid.uuid4().hex[:12]}"
    cluster.request("PUT", f"/{name}", body=body)
    try:
        if documents:
            write(
                cluster, name, [line for key, source in documents.items() for line in ({"index": {"_id": key}}, source)]
            )
        yield name
    finally:
        cluster.request("DELETE", f"/{name}")


@dataclass(frozen=True)
class Served:
    """An index as a study sees it."""

    name: str
    search_type: str = "query_then_fetch"
    id_field: str | None = None

    def provider(self, cluster, scratch=None):
        view = Target(cluster, self.name, self.search_type, self.id_field)
        return UserIndexProvider(
            scratch or Scratch(cluster), view, indices.describe(cluster, self.name), read_only=not scratch
        )


def engine_of(cluster):
    info = cluster.info
    return Engine(
        info.distribution,
        info.release,
        indices.includes_k1_factor(info),
        lambda source, params: render_template(cluster, source, params),
    )


@contextmanager
def random_index(cluster, rng, *, modules, combined=False, deletions=True, vectors=None, shards=None):
    """`vectors` names the engine whose kind of vector field the index gets."""
    body = random_definition(rng, modules=modules, combined=combined, vectors=vectors)
    body["settings"] |= {"number_of_shards": shards} if shards else {}
    tenants = rng.choice([[None], [None], ["a", "b"], ["a", "b", "c", "d"]])
    if tenants[0] and rng.random() < 0.5:
        body["mappings"]["_routing"] = {"required": True}
    count = rng.choice([25, 70, 130])
    addresses = [
        {"_id": f"d{number}"} | ({"routing": t} if (t := rng.choice(tenants)) else {}) for number in range(count)
    ]

    def indexing(numbers):
        return [
            line
            for n in numbers
            for line in ({"index": addresses[n]}, random_document(rng, n, modules=modules, vectors=vectors))
        ]

    with temporary_index(cluster, body) as name:
        write(cluster, name, indexing(range(count)))
        if deletions and rng.random() < 0.5:
            touched = rng.sample(range(count), count // 12)
            write(cluster, name, indexing(touched[::2]) + [{"delete": addresses[n]} for n in touched[1::2]])
        served = name
        if rng.random() < 0.4:
            alias = {"filter": {"range": {"year": {"gte": 40}}}} if rng.random() < 0.7 else {}
            if tenants[0] and rng.random() < 0.6:
                alias["search_routing"] = rng.choice(["a", "a,b"])
            served = f"{name}-alias"
            cluster.request("PUT", f"/{name}/_alias/{served}", body=alias)
        yield Served(served, rng.choice(["query_then_fetch"] * 2 + ["dfs_query_then_fetch"]), rng.choice([None, "sku"]))
