"""Which unjudged hits go on a sheet, and in what order."""

from hypothesis import given
from hypothesis import strategies as st

from harness.data.types import Query
from harness.runs.run import Labelled
from harness.stats.measures import Measure
from harness.tools.labelling.priority import in_grading_order, in_rounds, ranked_hits

NDCG = Measure.parse("nDCG@3")


def labelled(name, split="validation", weight=1.0):
    return Labelled(Query(name, name, weight=weight), split, name, [], {"known": 1.0})


def unjudged_hits(queries, variants, measure):
    return [hit for hit in ranked_hits(queries, variants, measure) if hit.document != "known"]


def test_a_first_sheet_has_every_querys_most_disputed_hits_before_any_on_which_settings_agree():
    variants = [
        {"heavy": ["agreed", f"h{n}"], "light": ["agreed", "rare" if n == 0 else f"l{n % 2}"]} for n in range(9)
    ]
    order = [
        hit.document for hit in in_rounds(ranked_hits([labelled("heavy", weight=9), labelled("light")], variants, NDCG))
    ]
    assert [document[0] for document in order] == [*"hhhhh", *"llr", *"hhhh", *"aa"]


def test_what_moves_the_verdict_most_comes_first():
    queries = [labelled("trained", "train", 100), labelled("light"), labelled("heavy", weight=5)]
    one = {"trained": ["t"], "light": ["top", "same", "known", "deep"], "heavy": ["known", "known", "low"]}
    other = {"trained": [], "light": ["known", "same", "third"], "heavy": []}
    assert [candidate.document for candidate in unjudged_hits(queries, [one, other], NDCG)] == [
        "low",
        "top",
        "third",
        "same",
        "t",
    ]


ranking = st.lists(st.sampled_from([*"abcdef", "known"]), unique=True)
variant_rankings = st.fixed_dictionaries({"x": ranking, "y": ranking})


@given(variant_rankings, variant_rankings, st.integers(1, 12))
def test_the_sheet_is_the_same_with_the_sides_swapped(one, other, limit):
    def sheet(*rankings):
        return in_grading_order(unjudged_hits([labelled("x"), labelled("y")], rankings, NDCG)[:limit])

    assert sheet(one, other) == sheet(other, one)
