"""The layouts of well-known collections and research tools."""

import gzip
import io
import json
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.corpus import read_corpus
from harness.data.dataset import load_dataset
from harness.data.queries import read_queries
from harness.data.sources import CorpusSource, JudgmentsSource, QueriesSource
from harness.tools.compare.run_files import read_run_file
from harness.util.errors import InputError


def read(path, **options):
    return dict(read_corpus(CorpusSource.model_validate({"path": path, **options})))


def texts(path, **options):
    queries = read_queries(QueriesSource.model_validate({"path": path, **options}))
    return {key: query.text for key, query in queries.items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


WORDS = st.sampled_from(["oak", '"oak desk', 'desk 30"', 'a "big" desk', "oak, desk", "oak\rdesk"])


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(rows=st.lists(st.tuples(WORDS, WORDS), min_size=3, max_size=6))
def test_stray_quotes_in_a_tsv_swallow_nothing(tmp_path_factory, rows):
    rows = [*rows, *[("oak", "desk")] * 8]
    path = tmp_path_factory.getbasetemp() / "collection.tsv"
    path.write_bytes("".join(f"p{n}\t{title}\t{text}\n" for n, (title, text) in enumerate(rows)).encode())
    assert read(path) == {f"p{n}": {"column_2": title, "column_3": text} for n, (title, text) in enumerate(rows)}


def test_stray_quotes_swallow_no_query_either(save):
    assert texts(save('1\t"oak desk\n2\tlamp\n3\ttv 30"\n')) == {"1": '"oak desk', "2": "lamp", "3": 'tv 30"'}


def test_a_tsv_that_quotes_its_cells_keeps_their_tabs_and_lines(save):
    content = 'id\ttext\n1\t"if x:\n\treturn\n\tpass"\n2\t"a\tb"\n'
    assert [document["text"] for document in read(save(content)).values()] == ["if x:\n\treturn\n\tpass", "a\tb"]
    assert texts(save('1\t"a\tb"\n2\tc\n')) == {"1": "a\tb", "2": "c"}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("D1\thttp://a.example\tOak\ta desk\nD2\thttp://b.example\t\ta lamp\n", {}),
        ("D1\tOak\ta desk\nD2\t\ta lamp\n", {"columns": ["id", "title", "body"]}),
        ("Oak,a desk,D1\n,a lamp,D2\n", {"columns": ["title", "body", "docno"]}),
        ("key,title,text\nD1,Oak,a desk\nD2,,a lamp\n", {"columns": ["id", "title", "body"]}),
        ("D1\tOak\ta desk\nD2\t\ta lamp\n", {"columns": {"title": "column_2", "body": "column_3"}}),
        ("D1\tOak\ta desk\nD2\t\ta lamp\n", {"id": "column_1", "columns": {"title": "column_2", "body": "column_3"}}),
        (
            "<DOC>\n<DOCNO> D1 </DOCNO>\n<TITLE>Oak</TITLE>\n<BODY><P>a\ndesk</P></BODY>\n</DOC>\n"
            "<DOC><DOCNO>D2</DOCNO><BODY>a lamp</BODY></DOC>",
            {},
        ),
        (
            '{"docid": 0, "docno": "D1", "title": "Oak", "body": "a desk"}\n'
            '{"docid": 1, "docno": "D2", "body": "a lamp"}',
            {},
        ),
        (
            '{"pid": "D1", "docid": "D", "title": "Oak", "body": "a desk"}\n'
            '{"pid": "D2", "docid": "D", "body": "a lamp"}',
            {},
        ),
    ],
    ids=range(9),
)
def test_collections_give_the_same_documents(save, content, options):
    found = {key: (document.get("title"), document["body"]) for key, document in read(save(content), **options).items()}
    assert found == {"D1": ("Oak", "a desk"), "D2": (None, "a lamp")}


@pytest.mark.parametrize(
    "content",
    ["Shop export\n1\tlamp\n2\trug\n", "1\tlamp\t\n2\trug\t\n", "1\tlamp\r2\trug\r", '"1"\t"lamp"\n"2"\t"rug"'],
)
def test_a_table_without_a_header_may_be_saved_in_any_way(save, content):
    assert read(save(content)) == {"1": {"text": "lamp"}, "2": {"text": "rug"}}
    assert texts(save(content)) == {"1": "lamp", "2": "rug"}


def test_text_between_trec_elements_is_the_text(save):
    assert read(save("<DOC>\n<DOCNO>1</DOCNO>\noak &amp; pine\n</DOC>\n")) == {
        "1": {"docno": "1", "text": "oak & pine"}
    }


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1\tweight\n2\tlamp\n", {}),
        ("1:weight\n2:lamp\n", {}),
        ("1:4:weight\n2:1:lamp\n", {}),
        ("1\ten\tweight\n2\ten\tlamp\n", {"columns": ["id", "language", "query"]}),
        ({"1": {"title": "weight", "description": "How heavy?"}, "2": {"title": "lamp"}}, {}),
    ],
)
def test_topics_give_the_same_queries(save, content, options):
    assert texts(save(content), **options) == {"1": "weight", "2": "lamp"}


def test_ratios_are_not_numbered_topics(save):
    assert list(texts(save("16:9 monitor\n1:18 model car\n"))) == ["16:9 monitor", "1:18 model car"]


def test_judgments_without_a_header_can_be_named_by_position(load):
    dataset = load("1\t184\t2\t0\n1\t29\t1\t0\n", "1\tlamp\n", columns=["query_id", "doc_id", "grade"])
    assert dataset.grades == {"1": {"184": 2, "29": 1}}


@pytest.mark.parametrize(
    "content",
    [
        "qid,docid,docno,rank,score,query\n1,0,1,0,9.5,lamp\n1,1,2,1,8.5,lamp\n",
        "1\t1\t1\t9.5\n1\t2\t2\t8.5\n",
        "Snapshot Name,Snapshot Time,Case ID,Query Text,Doc ID,Doc Position\ns,t,5,1,2,2\ns,t,5,1,1,1\n",
    ],
)
def test_runs_of_pyterrier_colbert_and_quepid(save, content):
    assert [document for document, _ in read_run_file(save(content), ["1"]).hits["1"]] == ["1", "2"]


def test_terriers_internal_docid_is_not_the_judged_document(load):
    assert load("qid,docid,docno,label\n1,0,1,2\n", "1\tlamp\n").grades == {"1": {"1": 2}}


def test_a_folder_or_a_glob_is_read_in_order_of_name(tmp_path):
    files = {
        "docs01.json.gz": gzip.compress(b'{"id": "b", "contents": "lamp"}\n'),
        "docs00.json": '{"id": "a", "contents": "desk"}\n',
        "more/docs02.json": '[{"id": "c", "contents": "rug"}]',
        **{"empty.json": "", "README.md": "# About", ".DS_Store": "x", "_SUCCESS": "x"},
    }
    folder = write(tmp_path / "a [1]", files)
    assert list(read(folder)) == list(read(folder / "**/docs*")) == ["a", "b", "c"]
    before = CorpusSource(path=folder).digest()
    write(folder, {"more/docs03.json": '{"id": "a", "contents": "desk"}\n'})
    assert CorpusSource(path=folder).digest() != before
    with pytest.raises(InputError, match=r"docs03.json, line 1: the id 'a' was already used on line 1 of .*docs00"):
        read(folder)
    with pytest.raises(InputError, match=r"\*.tsv: found no files"):
        read(folder / "*.tsv")


def test_each_key_takes_its_part_of_a_beir_folder(tmp_path):
    header = "query-id\tcorpus-id\tscore\n"
    files = {
        "corpus.jsonl": '{"_id": "a", "text": "desk"}\n',
        "queries.jsonl": '{"_id": "1", "text": "desk"}\n{"_id": "2", "text": "oak"}\n',
        "qrels/dev.tsv": header + "1\ta\t1\n",
        "qrels/test.tsv": header + "2\ta\t1\n",
    }
    folder = write(tmp_path, files)
    assert list(read(folder)) == ["a"]
    assert load_dataset(JudgmentsSource(path=folder), QueriesSource(path=folder)).official == {
        "1": "validation",
        "2": "test",
    }


def test_a_tar_archive_is_not_read_as_text(save):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(save("0\tdesk\n1\tlamp\n"), "collection.tsv")
    with pytest.raises(InputError, match="tar archive"):
        read(save(packed.getvalue()))


@pytest.mark.parametrize(
    "records",
    [
        [{"_index": "s", "_id": "r", "_routing": "p", "_source": {"text": "good"}}],
        [{"_id": "r", "fields": {"_parent": "p"}, "_source": {"text": "good"}}],
        [{"index": {"_id": "r", "routing": "p"}}, {"text": "good"}],
        [{"_op_type": "index", "_index": "s", "_id": "r", "_routing": "p", "text": "good"}],
    ],
)
def test_a_dump_keeps_its_routing_and_no_other_metadata(save, records):
    assert read(save("\n".join(map(json.dumps, records)))) == {"r": {"text": "good", "_routing": "p"}}
