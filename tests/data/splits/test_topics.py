import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.splits.groups import find_groups
from harness.data.splits.topics import find_topics
from harness.data.types import Query

OTHERS = ["oak desk", "garden hose reel", "wireless mouse", "coffee grinder", "led strip", "winter tyres", "yoga mat"]


def queries_of(texts):
    return [Query(str(number), text) for number, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Déjà Vu", "deja  vu!"),
        ("spider-man", "spiderman"),
        ("ocean’s eleven", "eleven oceans"),
        ("STRASSE", "straße"),
        ("ＵＳＢ３", "usb 3"),
        ("vacuum cleaner", "vaccum cleaners"),
        ("colour printer", "color printer"),
        ("insidious 2 netflix", "insidious 2"),
        ("尤金袋鼠分布在哪些地区？", "尤金袋鼠主要分布在哪些地区"),
        ("Acid treatment increases brown tissue activity.", "Acid treatment decreases brown tissue activity."),
    ],
)
def test_near_duplicates_share_a_topic_and_others_do_not(one, other):
    topics = find_topics(queries_of([one, other, *OTHERS]))
    assert topics["0"] == topics["1"]
    assert len(set(topics.values())) == len(OTHERS) + 1


def test_marked_topics_join_paraphrases_and_their_respellings():
    queries = [
        Query("a", "cross out text", topic="t"),
        Query("b", "strikethrough", topic="t"),
        Query("c", "Strikethrough"),
    ]
    assert set(find_topics(queries).values()) == {"topic:t"}


@pytest.mark.parametrize("template", ["sku-{0}", "query {0}", "w{0} w{1} w{2}"])
def test_templates_and_chains_make_no_giant_topic(template):
    topics = find_topics(queries_of(template.format(n, n + 1, n + 2) for n in range(500)))
    assert max(Counter(topics.values()).values()) <= 10


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("ab cé1-袋鼠?", max_size=12), max_size=25))
def test_topics_do_not_depend_on_file_order(texts):
    queries = queries_of(texts)
    assert find_topics(queries) == find_topics(random.Random(0).sample(queries, len(queries)))


def test_groups_are_by_kind_and_length_unless_the_user_has_some():
    texts = ["WH-1000XM4", "oak desk", "what was the flu of 1918", "袋鼠", "尤金袋鼠分布在哪些地区", "dune 2021"]
    assert find_groups(queries_of(texts)) == {
        "identifier": ["0"],
        "natural language": ["1", "2", "3", "4", "5"],
        "short": ["0", "1", "3", "5"],
        "long": ["2", "4"],
    }
    assert find_groups([Query("a", "x", group="brand"), Query("b", "y")]) == {"(no group)": ["b"], "brand": ["a"]}
    assert list(find_groups(queries_of(["desk"]))) == ["natural language", "short"]
