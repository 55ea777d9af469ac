"""Recognising queries that are the titles of their relevant documents, as when a test set is made from a corpus."""

import heapq

from harness.cluster.coverage import find_documents
from harness.data.dataset import Dataset
from harness.data.splits.text import plain_text
from harness.ranking.field_values import source_paths, values_at
from harness.tuning.workspace import Workspace

_SAMPLED_QUERIES = 50
_DOCUMENTS_A_QUERY = 3
_TITLE_NAMES = ("title", "name", "headline")


def share_of_titles(workspace: Workspace, dataset: Dataset) -> float:
    """In an even sample, the share of queries that equal a field of one of their most relevant documents."""
    provider = workspace.provider
    queries = dataset.queries[:: len(dataset.queries) // _SAMPLED_QUERIES + 1]
    best = {}
    for query in queries:
        grades = dataset.grades[query.id]
        best[query.id] = [
            key for key in heapq.nlargest(_DOCUMENTS_A_QUERY, grades, key=grades.__getitem__) if grades[key] > 0
        ]
    paths = source_paths(provider.definition, [*workspace.configs.scored_fields, *_TITLE_NAMES])
    found = find_documents(provider.target(), provider.definition, set().union(*best.values()), paths)

    def is_title(text: str, key: str) -> bool:
        values = (value for path in paths for value in values_at(found.get(key, {}).get("_source", {}), path))
        return any(len(value) <= 2 * len(text) + 10 and plain_text(value) == plain_text(text) for value in values)

    return sum(any(is_title(query.text, key) for key in best[query.id]) for query in queries) / len(queries)
