from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.data.splits.split import Split
from harness.data.types import Query
from harness.stats.ledger import Ledger
from harness.util.errors import RunError

QUERIES = [Query(str(number), f"text {number}") for number in range(10)]
GRADES = {query.id: {"d": 1} for query in QUERIES}
SPLIT = Split(list("01234"), list("567"), list("89"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("BM25_HARNESS_HOME", str(tmp_path))


def record(candidate, *, name="shop", split=SPLIT, queries=QUERIES, grades=GRADES):
    return Ledger(name).record(split=split, queries=queries, grades=grades, candidate=candidate, seed=0)


def test_only_a_different_candidate_is_a_new_look():
    assert [record(candidate).looks for candidate in (None, "a", "b", "a", None, "c", "b")] == [1, 1, 2, 1, 2, 3, 2]


def test_a_grown_validation_set_inherits_its_looks_and_a_new_one_is_told_of_training():
    record("a")
    assert record("b", split=Split(list("01234"), list("56789"))).looks == 2
    swapped = record("c", split=Split(list("567"), list("012")))
    assert swapped.looks == 1
    assert "trained on 3 of these 3 validation" in swapped.notes[0]


def test_changed_labels_are_counted_by_split():
    record("a")
    grades = GRADES | {"0": {"d": 2}, "5": {"d": 1, "e": 0}, "6": {}}
    assert record("a", grades=grades).changed_labels == {"validation": 2, "train": 1}
    assert record("a", grades=grades).notes == []


def test_splits_are_remembered_by_text_seed_and_share():
    record("a")
    ledger, renumbered = Ledger("shop"), [Query("x", "Text  5"), Query("5", "something else")]
    assert ledger.previous_split(renumbered, seed=0) == {"x": "validation"}
    assert ledger.previous_split(QUERIES, seed=1) == ledger.previous_split(QUERIES, seed=0, validation=0.5) == {}


def test_an_official_split_does_not_bind_a_random_one():
    record("a", split=Split(list("01234"), list("567"), official=True))
    assert Ledger("shop").previous_split(QUERIES, seed=0) == {}
    assert len(Ledger("shop").previous_split(QUERIES, seed=0, official=True)) == 8


def test_another_collection_under_the_same_name_starts_afresh():
    record("a")
    look = record("b", queries=[Query(query.id, f"other {query.id}") for query in QUERIES], grades={})
    assert (look.looks, look.notes) == (1, [])


def test_opening_the_test_split_is_remembered():
    assert Ledger("shop").open_test(split=SPLIT, queries=QUERIES, candidate="a").notes == []
    assert "first opened" in record("b").notes[0]
    assert Ledger("shop").open_test(split=SPLIT, queries=QUERIES, candidate="b").looks == 2


def test_runs_at_once_lose_no_look():
    with ThreadPoolExecutor(4) as pool:
        assert sorted(look.looks for look in pool.map(record, "abcdefgh")) == list(range(1, 9))


def test_awkward_names_get_their_own_files_inside_the_folder(tmp_path):
    names = ["../up", "a/b", "a:b", "A/B", "商品", "x" * 500, "", "CON"]
    assert [record(name, name=name).looks for name in names] == [1] * len(names)
    assert len(list((tmp_path / "ledgers").glob("*.json"))) == len(names)


@pytest.mark.parametrize(
    ("content", "message"), [("{", "damaged"), ("[]", "damaged"), ('{"format_version": 9}', "newer")]
)
def test_an_unreadable_ledger_is_reported_and_left_alone(content, message):
    record("a")
    Ledger("shop").path.write_text(content)
    with pytest.raises(RunError, match=message):
        record("b")
    assert Ledger("shop").path.read_text() == content
