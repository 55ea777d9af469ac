"""Counting a query log, and drawing a sample that stands for it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.query_log import read_query_log, sample_queries
from harness.data.sources import QueriesSource
from harness.data.types import Query
from harness.util.errors import InputError

SEARCHES = ["oak table", "Oak  Table", "oak table", "rug"]
LOGS = {
    "lines.txt": "\n".join(SEARCHES),
    "events.csv": "time,query,user\n" + "".join(f"09:0{n},{text},u{n}\n" for n, text in enumerate(SEARCHES)),
    "counts.csv": "Top searches\n\nSearch Term;Total Searches\nrug;1\noak table;3\nnever;0\nTotal;4\n",
    "bare.tsv": "oak table\t3\nrug\t1\n",
    "bare.csv": "oak table,3\nrug,1\n",
    "uniq.txt": "      3 oak table\n      1 rug\n",
    "ubi.jsonl": "\n".join(
        json.dumps({"query_id": f"s{n}", "user_query": text, "query": {"match": {}}}) for n, text in enumerate(SEARCHES)
    ),
}


def log_of(path, content):
    path.write_text(content)
    return read_query_log(QueriesSource(path=path))


@pytest.mark.parametrize("name", LOGS)
def test_each_layout_gives_the_same_counts(tmp_path, name):
    log = log_of(tmp_path / name, LOGS[name])
    assert [(query.text, query.weight) for query in log.queries] == [("oak table", 3), ("rug", 1)]


def test_counts_may_group_their_thousands_and_must_be_numbers(tmp_path):
    log = log_of(tmp_path / "log.tsv", "query\tcount\noak\t1,200\nrug\t1.100\n")
    assert [query.weight for query in log.queries] == [1200, 1100]
    with pytest.raises(InputError, match="line 2: the count 'many'"):
        log_of(tmp_path / "log.tsv", "query\tcount\noak\tmany\n")


def queries_of(counts):
    return [Query(str(n), str(n), weight=count) for n, count in enumerate(sorted(counts, reverse=True))]


@given(st.lists(st.integers(1, 5) | st.integers(1, 10**6), min_size=1, max_size=60), st.integers(2, 30), st.integers())
def test_a_sample_has_its_size_no_repeat_and_the_logs_whole_weight(counts, size, seed):
    sample = sample_queries(queries_of(counts), size, seed)
    assert len({query.id for query in sample}) == len(sample) == min(size, len(counts))
    assert sum(query.weight for query in sample) == pytest.approx(sum(counts), rel=1e-5)


def test_frequent_queries_keep_their_counts_and_rare_ones_their_share():
    queries = queries_of([max(10_000 // rank, 1) for rank in range(1, 30_000)])
    sample = sample_queries(queries, 200)
    assert sample[:10] == queries[:10]
    rare = {query.id for query in queries if query.weight == 1}
    assert sum(query.weight for query in sample if query.id in rare) == pytest.approx(len(rare), rel=0.03)
