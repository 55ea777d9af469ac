import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.dataset import read_dataset
from harness.data.judgments.clean_qrels import read_clean_qrels
from harness.data.judgments.collect import collect_judgments
from harness.data.sources import JudgmentsSource
from harness.util.errors import InputError

TOPICS = "1\toak desk\n2\tlamp\n"
RATINGS = [{"_index": "shop", "_id": "a", "rating": 2}, {"_index": "shop", "_id": "b", "rating": 0}]
INLINE = {"requests": [{"id": "r", "request": {"query": {"match": {"title": "oak desk"}}}, "ratings": RATINGS}]}


def by_text(dataset):
    return {query.text: dataset.grades[query.id] for query in dataset.queries}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("1 0 a 2\n1 Q0 b 0\n", "TREC qrels"),
        ("1 0.5  a 2\r\n1\t1\tb\t0\r\n", "TREC qrels"),
        ("query-id\tcorpus-id\tscore\n1\ta\t2\n1\tb\t0\n", "BEIR qrels"),
        ("1\ta\t2\n1\tb\t0\n", "TSV without a header"),
        ("id\tquery_id\tproduct_id\tlabel\n0\t1\ta\tExact\n1\t1\tb\tIrrelevant\n", "TSV"),
        ('{"qid": 1, "docid": "a", "rel": 2}\n{"qid": 1, "docid": "b", "rel": 0}\n', "JSON"),
        ({"1": {"a": 2, "b": 0}}, "JSON of grades by query"),
    ],
)
def test_formats_that_name_queries_by_id(load, save, content, name):
    assert by_text(load(content, TOPICS)) == {"oak desk": {"a": 2, "b": 0}}
    summary = read_dataset(JudgmentsSource.model_validate(save(content)), None).summary
    assert (summary["format"], summary["queries"], summary["judgments"]) == (name, 1, 2)
    with pytest.raises(InputError, match="Add `queries"):
        load(content)


@pytest.mark.parametrize(
    "content",
    [
        "# qid:1: oak desk*1\n\n2\tqid:1\t # a\toak desk\n0\tqid:1\t # b\toak desk\n",
        "2 qid:1 1:0.5 2:7 # a oak desk\n0 qid:1 1:0 2:3 # b oak desk\n",
        "query_text,doc_id,first judge,second judge\noak desk,a,2,\noak desk,b,0,0\n",
        INLINE,
        "POST /shop/_rank_eval\n" + json.dumps(INLINE, indent=1),
        {
            "templates": [{"id": "t", "template": {"source": {"query": {"match": {"{{field}}": "{{words}}"}}}}}],
            "requests": [{"id": "r", "params": {"field": "title", "words": "oak desk"}, "ratings": RATINGS}],
        },
        {"queries": [{"placeholders": {"$query": "oak desk"}, "relevant_documents": {"2": ["a"], "0": ["b"]}}]},
        {
            "queries": [
                {"query_text": "oak desk", "ratings": [{"doc_id": "a", "rating": 2}, {"doc_id": "b", "rating": 0}]}
            ]
        },
        {
            "query_doc_pairs": [
                {"query_text": "oak desk", "doc_id": "a", "judgements": [{"rating": 2.0}]},
                {"query_text": "oak desk", "doc_id": "b", "judgements": [{"rating": 0.0}]},
                {"query_text": "oak desk", "doc_id": "c", "judgements": [{"rating": 0.0, "unrateable": True}]},
                {"query_text": "oak desk", "doc_id": "d", "judgements": []},
            ]
        },
        {
            "judgmentRatings": [
                {"query": "oak desk", "ratings": [{"docId": "a", "rating": "2.000"}, {"docId": "b", "rating": "0.000"}]}
            ]
        },
        [{"query": "oak desk", "doc_id": "a", "grade": 2}, {"query": "oak desk", "doc_id": "b", "grade": 0}],
    ],
)
def test_formats_that_hold_the_query_text(load, content):
    assert by_text(load(content)) == {"oak desk": {"a": 2, "b": 0}}


def test_variants_in_an_rre_group_share_ratings_and_a_topic(load):
    variants = [{"placeholders": {"$query": text}} for text in ("oak", "Oak")]
    group = {"name": "wood", "queries": variants, "relevant_documents": {"a": {"gain": 3}}}
    first, second = load({"topics": [{"description": "Desks", "query_groups": [group]}]}).queries
    assert (first.text, second.text, first.group) == ("Oak", "oak", "Desks")
    assert first.topic == second.topic is not None


IDS = st.from_regex(r"[a07][a0.:_-]{0,2}", fullmatch=True)


@pytest.mark.parametrize(
    ("header", "row", "layout"),
    [("query-id\tcorpus-id\tscore\n", "{}\t{}\t{}\n", "table"), ("", "{} 0 {} {}\r\n", "trec")],
)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(pairs=st.dictionaries(st.tuples(IDS, IDS), st.sampled_from(["0", "2", "-1", "0.5"]), min_size=1))
def test_the_shortcut_for_regular_qrels_changes_nothing(tmp_path_factory, header, row, layout, pairs):
    path = tmp_path_factory.getbasetemp() / "qrels"
    path.write_bytes((header + "".join(row.format(*pair, grade) for pair, grade in pairs.items())).encode())
    source = JudgmentsSource(path=path)
    assert read_clean_qrels(source)
    assert collect_judgments(source, {}) == collect_judgments(JudgmentsSource(path=path, format=layout), {})


def test_a_conflict_in_qrels_is_not_overwritten(load):
    with pytest.raises(InputError, match=r"line 1.*line 3"):
        load("1 0 a 1\n2 0 a 1\n1 0 a 2\n", TOPICS)


def test_ranklib_weights_are_kept(load):
    assert load("# qid:1: m*a*s*h*3\n1 qid:1 # a\n").queries[0].weight == 3


def test_the_format_can_be_forced(load):
    with pytest.raises(InputError, match="'judgmentRatings' is missing"):
        load(INLINE, format="workbench")
    assert load("1\ta\t2\n", TOPICS, format="trec").summary["format"] == "TREC qrels"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("query,docid,rating\n", "no judgments"),
        ("1 0 a 1\n1 0 b 1\n1 0 c d 1\n", "line 3"),
        ('{\n"requests": [\n{]}', "line 3: not valid JSON"),
        ({"requests": [3]}, "wrong type"),
        ({"colour": 1}, "no known layout"),
        ("<top>\n<num>1</num></top>", "looks like topics"),
        (b"\x1f\x8b\x08\x00\x00", "damaged"),
        ("[" * 100_000, "nested deeper"),
        ('{"a":' * 100_000, "nested deeper"),
        ('{"a":' * 150 + "1" + "}" * 150, "nested deeper"),
        ("," * 20_000 + "a\n", "16,384 columns"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_unusable_files_are_refused_with_the_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_an_oversized_file_is_refused_unread(save):
    with (path := save("query,docid,rating\n")).open("r+b") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="limit of 1,024 MB"):
        read_dataset(JudgmentsSource.model_validate(path), None)
