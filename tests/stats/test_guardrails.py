import numpy as np
import pytest
from pydantic import ValidationError

from harness.data.types import Query
from harness.stats.guardrails import check_group_names, group_masks, group_violation, pinned_queries, vetoes
from harness.stats.rules import Guardrails
from harness.util.errors import StudyError

BASELINE = np.array([0.5, 0.5, 0.5])
MASKS = group_masks(["a", "b", "c"], {"brand": ["a", "b", "elsewhere"], "long": ["c"], "absent": []})


def test_violation_is_the_weighted_loss_beyond_each_limit():
    scores, weights = np.array([[0.5, 0.5, 0.4], [0.1, 0.9, 0.5], [0.1, 0.9, 0.0]]), np.array([3.0, 1, 1])
    every, named = Guardrails(max_group_loss=0.1), Guardrails(max_group_loss={"long": 0})
    assert group_violation(scores, BASELINE, weights, MASKS, every) == pytest.approx([0, 0.1, 0.5])
    assert group_violation(scores, BASELINE, None, MASKS, named) == pytest.approx([0.1, 0, 0.5])
    assert not group_violation(scores, BASELINE, weights, MASKS, Guardrails()).any()


def test_vetoes_name_the_group_and_the_pin():
    pins = [
        {"query": 7, "document": 1, "top": 1},
        {"query": "Oak Desk", "document": "1"},
        {"query": "returns", "document": "9"},
    ]
    rules = Guardrails.model_validate({"max_group_loss": 0.05, "pinned": pins})
    pinned = pinned_queries(rules, [Query("7", "oak desk")])
    rankings = {"7": ["2", "1"], pinned[2].id: []}
    tuned = np.array([0.9, 0.9, 0.4])
    assert vetoes(
        rules, metric="P@5", baseline=BASELINE, tuned=tuned, weights=None, masks=MASKS, pinned=pinned, rankings=rankings
    ) == [
        "The group 'long' lost 0.1000 P@5, and may lose 0.05.",
        "The query 'oak desk' must keep document '1' in its top 1, but it is at rank 2.",
        "The query 'returns' must keep document '9' in its top 10, but it is missing.",
    ]


def test_a_misspelt_group_is_refused():
    with pytest.raises(StudyError, match="Did you mean 'brand'"):
        check_group_names(Guardrails(max_group_loss={"brands": 0.1}), MASKS)


@pytest.mark.parametrize("section", [{"max_loss": 1}, {"max_group_loss": -0.1}, {"pinned": [{"query": "a"}]}])
def test_wrong_rules_are_refused(section):
    with pytest.raises(ValidationError):
        Guardrails.model_validate(section)
