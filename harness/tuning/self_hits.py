"""Queries that are documents too, as in BEIR's ArguAna and Quora, and so find themselves first."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

from harness.data.cells import some
from harness.data.dataset import Dataset
from harness.data.types import Query
from harness.ranking.definition import flatten
from harness.ranking.template import ID_PARAMS
from harness.ranking.text_params import names_in
from harness.study.schema import Study

_LOOKED_UP = 200
_SHARED_WORDS = 0.8


def uses_query_id(study: Study) -> bool:
    return bool(names_in(str(study.source)) & ID_PARAMS)


def self_hit_candidates(study: Study, dataset: Dataset) -> dict[str, Query]:
    """An even sample of the queries that would lose by finding the document with their id."""
    if uses_query_id(study):
        return {}
    queries = [q for q in dataset.queries if q.id != q.text and dataset.grades[q.id].get(q.id, 0) <= 0]
    return {query.id: query for query in queries[:: len(queries) // _LOOKED_UP + 1]}


def self_hit_notes(study: Study, dataset: Dataset, documents: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """`documents` are those that have a candidate's id. Numbered ids often meet by chance, so their text decides."""
    candidates = self_hit_candidates(study, dataset)
    copies = [key for key in candidates if key in documents and _holds(documents[key], candidates[key].text)]
    if 2 * len(copies) <= len(documents):
        return []
    excluded = {"term": {study.id_field: "{{query_id}}"}} if study.id_field else {"ids": {"values": ["{{query_id}}"]}}
    clause = {"multi_match": {"query": "{{query}}", "fields": study.fields}} if study.source is None else "..."
    query = orjson.dumps({"bool": {"must": clause, "must_not": excluded}}).decode()
    return [
        f"{len(copies):,} of {len(candidates):,} queries checked find themselves: the document with the query's own "
        f"id holds its text ({some(copies, 3)}), and counts as a wrong hit. BEIR drops such hits. To do the same, "
        f"give the study `query: {query}`."
    ]


def _holds(document: Mapping[str, Any], text: str) -> bool:
    words = set(re.findall(r"\w+", text.casefold()))
    held = re.findall(r"\w+", " ".join(map(str, flatten(document).values())).casefold())
    return len(words.intersection(held)) > _SHARED_WORDS * len(words)
