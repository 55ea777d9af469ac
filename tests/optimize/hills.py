"""Search tasks on made-up hills whose tops are known."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.data.types import Query
from harness.optimize.task import Evaluation, Task
from harness.study.configs import Engine, build_configs
from harness.study.corpus_index import corpus_definition
from harness.study.schema import SearchOptions, Study

QUERIES = [Query(f"q{number}", "word " * (1 + number % 6)) for number in range(120)]
FIRST_HALF = np.arange(len(QUERIES)) < len(QUERIES) // 2
ONLY_BOOSTS = {"k1": 1.2, "b": 0.75, "tie_breaker": 0}


def configs_of(**keys):
    given = {"name": "x", "corpus": "c.jsonl", "judgments": "j.tsv", "fields": ["title", "text"]} | keys
    study = Study.model_validate(given, context={"base": Path()})
    return build_configs(study, corpus_definition(study), Engine("opensearch", (3, 5), False, None), QUERIES)


def ratio(settings, suffix=""):
    return settings.values[f"boost.title{suffix}"] / settings.values[f"boost.text{suffix}"]


def near(value, top):
    return math.exp(-(math.log(max(value, 1e-9) / top) ** 2) / 2)


def likes_title(settings):
    return 0.3 + 0.3 * near(ratio(settings), 3)


def make_task(truth=likes_title, *, noise=0.0, study=None, pins=lambda settings: 0, search=None, **changes):
    """Each query's score is `truth`, plus waves that differ by query and average out over many queries."""
    configs = configs_of(**study or {})
    random = np.random.default_rng(changes.get("seed", 0))
    phases, slopes = random.uniform(0, 2 * np.pi, len(QUERIES)), random.normal(0, 2, (len(QUERIES), 32))

    def score(settings):
        point = np.log(np.abs(list(settings.values.values())) + 0.3)
        return truth(settings) + noise * np.sin(phases + slopes[:, : len(point)] @ point)

    def evaluate(batch):
        assert len({settings.form for settings in batch}) == 1
        return Evaluation(np.array([score(s) for s in batch], np.float32), np.array([pins(s) for s in batch]))

    topics = {query.id: query.id for query in QUERIES}
    task = Task(
        configs.baseline.current, configs.searched, evaluate, QUERIES, topics, {}, SearchOptions(**search or {})
    )
    return replace(task, **changes)


USER_QUERY = {
    "function_score": {
        "query": {
            "multi_match": {
                "query": "{{query}}",
                "fields": ["title^{{heading=2}}", "text"],
                "tie_breaker": "{{tie=0.3}}",
                "type": "phrase",
                "slop": "{{slop=1}}",
            }
        },
        "field_value_factor": {"field": "stars", "factor": "{{factor=0.5}}", "missing": "{{missing=0}}"},
    }
}
STUDIES = [
    {},
    {"fields": ["text"]},
    {"fields": ["title^3", "text^0", "tags"], "by_length": True},
    {"model": "auto", "by_length": True},
    {"model": "tfidf"},
    {"model": "bm25f"},
    {"query_types": ["most_fields"], "parameters": {"k1": (2, 3), "b.title": 0.2, "boost": (0, 4)}},
    {"parameters": {"boost.title": (5, 9), "boost.text": 2, "k1.text": (0, 1)}},
    {"parameters": ONLY_BOOSTS},
    {"query": USER_QUERY},
]
