import pytest

from harness.data.types import Query
from harness.ranking.definition import IndexDefinition
from harness.study.configs import Engine, build_configs
from harness.study.loading import load_study


@pytest.mark.parametrize(
    ("default_field", "tuned"),
    [(None, {"title", "brand", "notes"}), ("title", {"title"}), (["title^2", "br*"], {"title", "brand"})],
)
def test_a_clause_without_fields_tunes_the_indexs_default_fields(default_field, tuned):
    settings = {"index.query.default_field": default_field} if default_field else {}
    definition = IndexDefinition(settings, {"properties": {n: {"type": "text"} for n in ("title", "brand", "notes")}})
    study = load_study({"index": "i", "name": "s", "judgments": "j", "query": {"multi_match": {"query": "{{query}}"}}})
    configs = build_configs(study, definition, Engine("opensearch", (3, 5), False, None), [Query("1", "a")])
    assert {name[3:] for name in configs.baseline.parameters if name.startswith("k1.")} == tuned
