"""Small made-up collections, each with one problem or with none."""

import json
import random
from dataclasses import dataclass, field

from harness.tuning.tune import tune


@dataclass
class Topic:
    """A query whose terms occur in its own documents only."""

    number: int
    random: random.Random
    group: str = ""
    text: str = ""
    documents: list = field(default_factory=list)

    def __post_init__(self):
        self.terms = ["".join(self.random.choices("bcdfghjklmnpqrstvwxz", k=9)) for _ in range(2)]
        self.text = " ".join(self.terms)
        self.group = ("odd", "even")[self.number % 2 == 0]

    def words(self, repeats, length):
        repeated = self.terms * repeats
        return " ".join(repeated + [f"filler{self.random.randrange(50)}" for _ in range(length - len(repeated))])

    def add(self, grade, text, title=(0, 3), **more):
        """`text` and `title` are how often the terms occur, and in how many words. A grade of None is unjudged."""
        self.documents.append((grade, {"title": self.words(*title), "text": self.words(*text), **more}))


def ordinary(topic):
    """Relevance goes with matches in both fields, loosely. Every hit is judged, and length means nothing."""
    draw = topic.random
    for position in range(6):
        relevant = position < 2
        text = draw.randint(1, 4) + relevant, draw.randint(20, 32)
        topic.add(int(relevant), text, (draw.choice([0, 1, 1, 2] if relevant else [0, 0, 1, 2]), draw.randint(4, 9)))


def won_by_both_fields(topic):
    """The baseline puts a decoy first, and adding the fields up mends that."""
    topic.add(1, (2, 20), (1, 4))
    topic.add(0, (6, 20), (0, 4))


def make_topics(fill, count=60):
    topics = [Topic(number, random.Random(number)) for number in range(count)]
    for topic in topics:
        fill(topic)
    return topics


def write_study(folder, topics, **keys):
    documents, queries, judgments = [], [], []
    for topic in topics:
        queries.append({"_id": f"q{topic.number}", "text": topic.text, "group": topic.group})
        for position, (grade, document) in enumerate(topic.documents):
            documents.append({"_id": f"d{topic.number}-{position}", **document})
            if grade is not None:
                judgments.append(f"q{topic.number} 0 d{topic.number}-{position} {grade}\n")
    for name, rows in (("corpus", documents), ("queries", queries)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "qrels.txt").write_text("".join(judgments))
    files = {"corpus": "corpus.jsonl", "queries": "queries.jsonl", "judgments": "qrels.txt"}
    study = {"name": folder.name, "fields": ["title", "text"], "search": {"trials": 60}, "split": {"nested": False}}
    return study | {key: str(folder / name) for key, name in files.items()} | keys


def tuned(folder, url, topics, **keys):
    return tune(write_study(folder, topics, **keys), url=url, out=folder / "run")
