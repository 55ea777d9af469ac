import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cluster.indices import describe
from harness.deploy.push import covers, overlaps, patterns_matching, push_template
from harness.ranking.definition import IndexDefinition
from harness.util.errors import StudyError
from tests.support.shop import APART, definition, per_field

TITLE = {"type": "text", "analyzer": "folded", "fields": {"raw": {"type": "keyword"}}}
THEIRS = {
    "settings": {"number_of_shards": 2, "analysis": {"analyzer": {"folded": {"tokenizer": "standard"}}}},
    "mappings": {
        "dynamic_templates": [{"ids": {"match": "*_id", "mapping": {"type": "keyword"}}}],
        "properties": {"title": TITLE, "price": {"type": "float"}},
    },
}


class Space:
    """Templates and indices under a name of their own."""

    def __init__(self, cluster):
        self.cluster, self.name, self.paths = cluster, f"push-{uuid.uuid4().hex[:10]}", []

    def put(self, kind, suffix, body=None):
        self.paths.append(f"{kind}/{self.name}{suffix}")
        self.cluster.request("PUT", self.paths[-1], body=body)

    def push(self, change=APART, suffix="-tuned"):
        tuned = definition().changed(change)
        pushed = push_template(
            self.cluster, change, name=self.name + suffix, patterns=[f"{self.name}-*"], definition=tuned
        )
        self.paths.append(f"/_index_template/{pushed.name}")
        return pushed

    def new_index(self, suffix):
        self.put("", suffix)
        return describe(self.cluster, self.name + suffix)


@pytest.fixture
def space(cluster):
    made = Space(cluster)
    yield made
    for path in dict.fromkeys(reversed(made.paths)):
        cluster.request("DELETE", path)


def install(space, kind):
    existing = {"settings": {"refresh_interval": "7s"}, "aliases": {f"{space.name}_all": {}}}
    patterns = {"index_patterns": [f"{space.name}-*"]}
    if kind == "legacy":
        space.put("/_template", "-base", THEIRS | {"index_patterns": [f"{space.name}*"], "order": 1})
        space.put("/_template", "-theirs", existing | patterns | {"order": 2})
    else:
        space.put("/_component_template", "-base", {"template": THEIRS})
        body = {"composed_of": [f"{space.name}-base"], "priority": 40, "template": existing}
        space.put("/_index_template", "-theirs", body | patterns)


@pytest.mark.parametrize(
    ("kind", "suffix"), [("composable", "-tuned"), ("composable", "-theirs"), ("legacy", "-tuned")]
)
def test_a_new_index_keeps_all_of_the_users_template(space, kind, suffix):
    install(space, kind)
    before = space.new_index("-1")
    assert patterns_matching(space.cluster, before.name) == [f"{space.name}-*"]
    space.push(per_field(title=5.0), suffix)
    pushed = space.push(APART, suffix)
    after = space.new_index("-2")

    assert after.aliases == before.aliases
    assert after.definition.settings.items() > before.definition.settings.items()
    expected = before.definition.changed(APART).mappings
    expected["properties"]["text"]["type"] = "text"
    assert after.definition.mappings == expected
    assert after.definition.similarity("bm25_title")["k1"] == 0.4
    simulated = space.cluster.request("POST", f"/_index_template/_simulate_index/{space.name}-3")["template"]
    assert IndexDefinition.from_body(simulated).mappings == expected
    assert describe(space.cluster, before.name).definition == before.definition
    assert "new indices only" in str(pushed)


def test_without_a_template_of_theirs_the_tuned_definition_is_pushed(space):
    space.push()
    assert space.new_index("-1").definition.mappings == definition().changed(APART).mappings


@pytest.mark.parametrize("kind", ["/_index_template", "/_template"])
def test_a_template_for_some_of_the_names_is_never_displaced(space, kind):
    space.put(kind, "-narrow", {"index_patterns": [f"{space.name}-eu-*"]})
    with pytest.raises(StudyError, match=f"would displace '{space.name}-narrow'"):
        space.push()


@given(*[st.text("ab*", max_size=5)] * 2, st.text("ab", max_size=6))
def test_pattern_relations_agree_with_matching_names(one, other, name):
    assert overlaps(one, other) == overlaps(other, one)
    if covers(other, name):
        assert covers(one, name) or not covers(one, other)
        assert overlaps(one, other) or not covers(one, name)
