"""A study's judged queries, split into train, validation and test."""

from dataclasses import dataclass, replace
from typing import Any

from harness.data.dataset import Dataset, load_dataset
from harness.data.splits.groups import find_groups
from harness.data.splits.split import Split, make_split
from harness.data.splits.topics import find_topics
from harness.data.types import Query
from harness.runs.run import Labelled
from harness.stats.guardrails import check_group_names, pinned_queries
from harness.stats.ledger import Ledger
from harness.study.schema import Study
from harness.util.errors import InputError


@dataclass(frozen=True)
class JudgedQueries:
    dataset: Dataset
    split: Split
    labelled: dict[str, Labelled]
    pinned: list[Query]  # One for each pin of the guardrails.

    def on(self, *splits: str) -> list[Labelled]:
        return [labelled for labelled in self.labelled.values() if labelled.split in splits]


def split_recipe(study: Study) -> dict[str, Any]:
    return {"seed": study.seed, "validation": study.split.validation, "test": study.split.test}


def load_queries(study: Study) -> JudgedQueries:
    dataset = load_dataset(study.judgments, study.queries)
    # Queries with nothing relevant are split too, and dropped afterwards, so that no label can move the split.
    judged = sorted([*dataset.queries, *dataset.unscorable], key=lambda query: query.id)
    topics, groups = find_topics(judged), find_groups(judged)
    check_group_names(study.guardrails, groups)
    recipe = split_recipe(study)
    previous = Ledger(study.name).previous_split(judged, **recipe, official=bool(dataset.official))
    split = make_split(judged, topics, **recipe, official=dataset.official, previous=previous)

    ids_by_split = {
        split_name: [id_ for id_ in getattr(split, split_name) if id_ in dataset.grades]
        for split_name in ("train", "validation", "test", "left_out")
    }
    for required in ("train", "validation"):
        if not ids_by_split[required]:
            raise InputError(f"No query on the {required} side has a grade above 0. Judge more queries.")
    split_of = {id_: split_name for split_name, ids in ids_by_split.items() for id_ in ids}
    groups_of: dict[str, list[str]] = {query.id: [] for query in judged}
    for group, ids in groups.items():
        for id_ in ids:
            groups_of[id_].append(group)
    labelled = {
        query.id: Labelled(
            query, split_of[query.id], topics[query.id], groups_of[query.id], dict(dataset.grades[query.id])
        )
        for query in dataset.queries
    }
    return JudgedQueries(dataset, replace(split, **ids_by_split), labelled, pinned_queries(study.guardrails, judged))  # type: ignore[arg-type]
