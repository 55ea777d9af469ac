"""Forms on an index that exists only as a definition."""

from harness.data.types import Query
from harness.ranking.definition import IndexDefinition
from harness.study.configs import Engine, build_configs
from tests.support.replay_cases import study_of

PROPERTIES = {
    "title": {"type": "text"},
    "body": {"type": "text"},
    "heading": {"type": "alias", "path": "title"},
    "paired": {"type": "text", "index_phrases": True},
    "stemmed": {"type": "text", "analyzer": "english"},
    "colour": {"type": "keyword"},
    "sku": {"type": "keyword"},
    "year": {"type": "integer"},
    "reviews": {"type": "nested", "properties": {"words": {"type": "text"}}},
}
QUERY = Query("q1", "oak table")


def configs_of(release=(3, 5), queries=(QUERY,), **keys):
    engine = Engine("opensearch" if release < (7, 0) else "elasticsearch", release, release[0] != 3, render=None)
    return build_configs(study_of(**keys), IndexDefinition({}, {"properties": PROPERTIES}), engine, queries)
