import pytest

from harness.cluster.searching import Hit
from harness.evaluators.agreement import disagreement

ENGINE = [Hit(key, key, score) for key, score in [("a", 3.0), ("b", 2.0), ("c", 2.0), ("d", 1.0)]]


@pytest.mark.parametrize(
    "replayed",
    [
        [("a", 3.000001), ("b", 2.0), ("c", 2.0), ("d", 1.0)],
        [("a", 3.0), ("c", 2.0), ("b", 2.0), ("d", 1.0)],
        [("a", 3.0), ("b", 2.0), ("c", 2.0), ("cut off", 1.0)],
    ],
)
def test_rounding_and_the_order_of_ties_are_no_disagreement(replayed):
    assert disagreement(ENGINE, replayed) is None


@pytest.mark.parametrize(
    ("replayed", "message"),
    [
        ([("a", 3.0)], "4 hits and replay 1"),
        ([("a", 3.01), ("b", 2.0), ("c", 2.0), ("d", 1.0)], "at rank 1"),
        ([("b", 3.0), ("a", 2.0), ("c", 2.0), ("d", 1.0)], "at rank 1"),
        ([("a", 3.0), ("b", 2.0), ("other", 2.0), ("d", 1.0)], "at rank 3"),
    ],
)
def test_another_score_or_document_is_one(replayed, message):
    assert message in disagreement(ENGINE, replayed)
