import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.types import Query
from harness.runs.metrics import QuerySample
from harness.runs.run import Labelled
from harness.tools.compare.fusion import METHODS, Fusion
from harness.tools.compare.run_files import read_run_file
from harness.util.errors import InputError

EXPECTED = {"007": ["b", "1e5", "a"], "q2": ["NA"]}
TREC = "007 Q0 b 1 2.5 x\n007 Q0 1e5 2 1e-1 x\n007 Q0 a 3 -1 x\nq2 Q0 NA 1 1 x\nq9 Q0 z 1 1 x\n"


def read(tmp_path, content, queries=("007", "q2", "q3"), documents=()):
    (tmp_path / "run").write_bytes(content if isinstance(content, bytes) else content.encode())
    hits = read_run_file(tmp_path / "run", queries, documents).hits
    return {query: [key for key, _ in scored] for query, scored in hits.items()}


@pytest.mark.parametrize(
    "content",
    [
        TREC,
        gzip.compress(TREC.encode(), mtime=0),
        TREC.encode("utf-16"),
        "\ufeffMy run\r\nqid Q0 docid rank score tag\r\n\r\n" + TREC.replace("\n", "\r\n"),
        "".join(reversed(TREC.splitlines(keepends=True))),
        TREC.replace(" ", "\t"),
        TREC.replace(" ", ","),
        TREC.replace(" ", ";").replace("2.5", "2,5"),
        TREC.replace(" x", ""),
        "007\tb\t1\n007\t1e5\t2\n007\ta\t3\nq2\tNA\t1\n",
        "007 b 1\n007 1e5 2\n007 a 3\nq2 NA 1\n",
        "Score,Doc ID,Query ID\n0.1,1e5,007\n3,b,007\n0,a,007\n1,NA,q2\n",
        '{"007": {"a": 0, "b": 2, "1e5": 1}, "q2": {"NA": 1}}',
        '{"007": ["b", "1e5", "a"], "q2": ["NA"]}',
        "".join(
            f'{{"qid": "{q}", "docid": "{d}", "rank": {n}}}\n' for q in EXPECTED for n, d in enumerate(EXPECTED[q])
        ),
    ],
)
def test_a_run_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_equal_scores_follow_the_ranks_and_not_the_ids(tmp_path):
    assert read(tmp_path, "q2 Q0 z 3 1 x\nq2 Q0 a 2 1 x\nq2 Q0 m 1 1 x\n") == {"q2": ["m", "a", "z"]}


@pytest.mark.parametrize("line", ["oak%20desk Q0 d%201 1 1 x", "oak desk\tQ0\td 1\t1\t1\tx"])
def test_ids_may_hold_spaces(tmp_path, line):
    assert read(tmp_path, line, ["oak desk"], ["d 1"]) == {"oak desk": ["d 1"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("q2 Q0 a 1 0.1 x\nq2 Q0 b 2 0.7 x\n", "negate distances"),
        ("q2 Q0 a 1 2 x\nq2 Q0 a 2 1 x\n", "line 2 ranks 'a' a second time"),
        ("q2 Q0 a 1 2 x\nq2 Q0 b 2 nan x\n", "line 2: the score 'nan'"),
        ("q2 Q0 a 1 n/a x\nq2 Q0 b 2 1 x\n", "line 2 and the first line"),
        ("q2 Q0 a 1 2 x\nq2 Q0 b\n", "line 2: expected"),
        ("7 Q0 a 1 2 x\n", "It has '7'; the run has '007'"),
        ("q2 0 a 1\nq2 0 b 0\n", "is not a run"),
        ("q2,a,0.93\nq2,b,0.5\n", "is not a run"),
        ('{"query": {"match_all": {}}}', "placeholder"),
        ("", "empty"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


_SAMPLE = QuerySample([Labelled(Query("q", "q"), "train", "q", [], {"a": 1})])
_HITS = st.dictionaries(st.sampled_from("abcdefg"), st.integers(-5, 5)).map(
    lambda scores: sorted(scores.items(), key=lambda hit: -hit[1])
)


@given(_HITS, _HITS, st.sampled_from(METHODS))
def test_at_either_end_a_fusion_is_that_sides_ranking(bm25, other, method):
    fusion = Fusion({"q": bm25}, {"q": other}, method)
    for weight, hits in ((0, bm25), (1, other)):
        assert fusion.rankings(_SAMPLE, weight, len(hits))["q"] == [key for key, _ in hits]


def test_minmax_adds_scaled_scores_and_rrf_adds_reciprocal_ranks():
    systems = {"q": [("a", 30), ("b", 11), ("c", 10)]}, {"q": [("d", 0.9), ("b", 0.2), ("e", 0.1)]}
    assert Fusion(*systems, "minmax").rankings(_SAMPLE, 0.4, 3)["q"] == ["a", "d", "b"]
    assert Fusion(*systems, "rrf").rankings(_SAMPLE, 0.4, 3)["q"] == ["b", "a", "c"]
