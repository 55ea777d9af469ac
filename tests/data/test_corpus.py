import gzip
import json

import pandas as pd
import pyarrow
import pytest

from harness.data.corpus import read_corpus
from harness.data.sources import CorpusSource
from harness.util.errors import InputError

DOCUMENTS = [("007", {"text": "東京 café"}), ("NA", {"text": 'a, "b"\nc'})]
RECORDS = [{"_id": doc_id, **document} for doc_id, document in DOCUMENTS]
HITS = [{"_index": "shop", "_id": doc_id, "_source": document} for doc_id, document in DOCUMENTS]


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def read(path, **options):
    return list(read_corpus(CorpusSource.model_validate({"path": path, **options})))


@pytest.mark.parametrize(
    "content",
    [
        lines(RECORDS),
        "\ufeff" + lines(RECORDS).replace("\n", "\r\n\r\n"),
        lines(RECORDS).encode("utf-16"),
        gzip.compress(lines(RECORDS).encode(), mtime=0),
        pyarrow.compress(lines(RECORDS).encode(), "zstd", asbytes=True),
        RECORDS,
        {"docs": RECORDS},
        dict(DOCUMENTS),
        lines(HITS),
        {"took": 1, "hits": {"hits": HITS}},
        lines(part for doc_id, document in DOCUMENTS for part in ({"index": {"_id": doc_id}}, document)),
        pd.DataFrame(RECORDS).to_csv(index=False),
        pd.DataFrame(RECORDS).to_csv(index=False, sep="\t"),
        pd.DataFrame(RECORDS).to_parquet(),
    ],
    ids=range(14),
)
def test_every_layout_gives_the_same_documents(save, content):
    assert read(save(content)) == DOCUMENTS


def test_a_frame_gives_json_values():
    frame = pd.DataFrame({"code": [7], "day": pd.to_datetime(["2024-05-01"]), "price": [float("nan")]})
    assert read(frame, id="code") == [("7", {"code": 7, "day": "2024-05-01T00:00:00", "price": None})]


def test_an_array_longer_than_the_buffer_is_read_whole(save):
    records = [{"id": number, "text": "é]" * 2000} for number in range(200)]
    assert [document for _, document in read(save(records))] == records


def test_documents_arrive_before_the_file_is_read(save):
    documents = read_corpus(CorpusSource(path=save(lines(RECORDS) + "{broken\n")))
    assert next(documents) == DOCUMENTS[0]
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        list(documents)


def test_nan_from_python_is_a_missing_value(save):
    assert read(save('{"_id": "a", "price": NaN}\n')) == [("a", {"price": None})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines(RECORDS + RECORDS), "line 3: the id '007' was already used on line 1"),
        (lines([*RECORDS, {"text": "a"}]), "line 3: the document has no id"),
        ("code,title\n1,a\n", "id: COLUMN"),
        (lines([{"index": {"_id": "1"}}, {}, {"delete": {"_id": "1"}}]), "line 3: expected a bulk"),
        ('[{"id": 1},\n{"id": 2}', "not valid JSON"),
        ("[]", "no documents"),
    ],
)
def test_faults_name_their_line(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content))
