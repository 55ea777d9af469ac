import pytest

from tests.reporting.diagnosis.corpora import make_topics, tuned, won_by_both_fields
from tests.reporting.hostile import GROUP, LONG_TITLE, NAME, TEXTS


@pytest.fixture(scope="session")
def run(tmp_path_factory, main_url):
    """Most queries win, q1, q2 and q7 lose, and every tenth cannot find all its documents."""

    def fill(topic):
        won_by_both_fields(topic)
        if topic.number in (1, 2):
            topic.documents = [(1 - grade, document) for grade, document in topic.documents]
        if topic.number % 2 == 0:
            topic.group = GROUP
        for _ in range((topic.number % 10 == 0) + (topic.number == 0)):
            topic.add(2, (0, 20))
        if topic.number == 5:
            topic.text += " Men’s café Wi-Fi c#"
        if topic.number == 7:  # Ten decoys overtake the only relevant document.
            topic.documents = []
            topic.add(1, (6, 20), (0, 4))
            for _ in range(10):
                topic.add(0, (2, 20), (1, 4))
        if topic.number < len(TEXTS):
            topic.text += f" {TEXTS[topic.number]}"
        for position, (_, document) in enumerate(topic.documents):
            document["name"] = f"</script><img src=x> {topic.number}-{position}"
        if topic.number == 7:
            topic.documents[0][1]["name"] = LONG_TITLE

    folder = tmp_path_factory.mktemp("report")
    topics = make_topics(fill, 80)
    for topic in topics:
        for _, document in topic.documents:
            document["lead"] = document.pop("title")
    options = {"name": NAME, "fields": ["lead", "text"], "split": {"nested": True}}
    judgments = {"path": str(folder / "qrels.txt"), "origin": "model-labelled"}
    return tuned(folder, main_url, topics, judgments=judgments, **options)
