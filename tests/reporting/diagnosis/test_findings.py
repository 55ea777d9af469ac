"""Each finding, on a collection that has the problem and on one that does not."""

import math

import pytest

from harness.reporting.diagnosis.findings import diagnose, recorded_findings
from harness.study.loading import load_study
from harness.tuning.queries import load_queries
from tests.reporting.diagnosis.corpora import make_topics, ordinary, tuned, won_by_both_fields, write_study


def finding(run, kind):
    (found,) = [finding for finding in diagnose(run) if finding.kind == kind]
    assert found.evidence and found.next_step
    texts = {labelled.query.id: labelled.query.text for labelled in run.queries}
    assert bool(found.examples) == (kind != "no_effect")
    assert all(texts[example.query] == example.text for example in found.examples)
    assert found in recorded_findings(run)
    return found


def kinds(run):
    return [finding.kind for finding in diagnose(run)]


def numbers(found):
    return [int(example.query[1:]) for example in found.examples]


def test_an_ordinary_collection_has_none_of_the_problems(tmp_path, main_url):
    run = tuned(tmp_path, main_url, make_topics(ordinary, 150))
    evidence = run.read_json("evidence.json")
    assert evidence["missing"] == {}
    assert evidence["lengths"]["outranked"]["baseline"]
    assert evidence["reach"]["ceiling"] == pytest.approx(1)
    assert diagnose(run) == []


def crowded_by_long(topic):
    topic.add(1, (1, 10))
    for _ in range(3):
        topic.add(0, (14, 88))


def test_long_documents_crowd_out_short_relevant_ones(tmp_path, main_url):
    run = tuned(tmp_path, main_url, make_topics(crowded_by_long), fields=["text"])
    found = finding(run, "length")
    assert found.title == "Long documents crowd out short relevant ones"
    assert "typically it is 10 terms long, and they are 88" in found.evidence
    assert found.examples[0].detail == "a relevant document 10 terms long ranks below ones about 88 terms long"
    assert found.next_step.startswith("Raise b")


def test_short_documents_crowd_out_long_relevant_ones_until_tuned(tmp_path, main_url):
    def fill(topic):
        topic.add(1, (3, 40))
        for _ in range(3):
            topic.add(0, (1, 6))

    run = tuned(tmp_path, main_url, make_topics(fill), fields=["text"])
    found = finding(run, "length")
    assert found.title == "Short documents crowd out long relevant ones"
    assert "With the tuned settings that is so in 0." in found.evidence
    assert found.next_step.startswith("Adopt")


def test_crowding_is_found_without_a_capture(tmp_path, main_url):
    options = {"fields": ["text"], "evaluator": "live", "search": {"trials": 2}}
    run = tuned(tmp_path, main_url, make_topics(crowded_by_long, 30), **options)
    assert "it is 10 terms long, and they are 88" in finding(run, "length").evidence
    assert "no_effect" not in kinds(run)
    assert "Not checked in this run: settings that make no difference." in run.read("summary.md").decode()


def test_relevant_documents_without_a_query_term_set_a_ceiling(tmp_path, main_url):
    def fill(topic):
        topic.add(1, (3, 20))
        # The second relevant document ranks below ten others, or holds no term of the query.
        topic.add(1, (int(topic.number % 2 == 0), 20))
        for _ in range(10):
            topic.add(0, (2, 20))

    run = tuned(tmp_path, main_url, make_topics(fill, 40))
    found = finding(run, "vocabulary")
    reach = run.read_json("evidence.json")["reach"]
    assert reach["unmatched"] == {f"q{number}": [f"d{number}-1"] for number in range(1, 40, 2)}
    ceiling = (1 + 1 / (1 + 1 / math.log2(3))) / 2
    assert reach["ceiling"] == pytest.approx(ceiling)
    assert "20 of 80 relevant documents" in found.evidence and f"{ceiling:.3f}" in found.evidence
    assert "synonyms" in found.next_step and "dense retrieval" in found.next_step


def test_a_document_that_a_fuzzy_query_can_match_is_within_reach(tmp_path, main_url):
    def fill(topic):
        topic.documents.append((1, {"title": "", "text": f"{topic.terms[0]}a" + " filler" * 19}))
        for _ in range(10):
            topic.add(0, (2, 20))

    query = {"match": {"text": {"query": "{{query}}", "fuzziness": 1}}}
    run = tuned(tmp_path, main_url, make_topics(fill, 20), fields=["text"], query=query, search={"trials": 1})
    assert run.result["validation"]["baseline"] == 0
    assert run.read_json("evidence.json")["reach"]["unmatched"] == {}


def test_a_weak_group_behind_a_good_average(tmp_path, main_url):
    def fill(topic):
        weak = topic.number % 5 == 0
        topic.group = "part numbers" if weak else topic.group
        topic.add(1, (1 if weak else 5, 20))
        for _ in range(4):
            topic.add(0, (3, 20))

    found = finding(tuned(tmp_path, main_url, make_topics(fill)), "weak_group")
    assert "“part numbers”" in found.title
    assert "12 queries score 0.387" in found.evidence and "the others 1.000" in found.evidence
    assert all(number % 5 == 0 for number in numbers(found))


def test_train_rises_while_validation_falls(tmp_path, main_url):
    topics = make_topics(won_by_both_fields)
    validation = load_queries(load_study(write_study(tmp_path, topics))).split.validation
    for topic in topics:
        if f"q{topic.number}" in validation:
            topic.documents = [(1 - grade, document) for grade, document in topic.documents]

    run = tuned(tmp_path, main_url, topics)
    found = finding(run, "overfit")
    assert run.verdict == "keep"
    assert "rose by 0.3691" in found.evidence and "fell by 0.3691" in found.evidence
    assert {example.query for example in found.examples} <= set(validation)


def test_a_field_that_no_query_matches_makes_no_difference(tmp_path, main_url):
    def fill(topic):
        ordinary(topic)
        for _, document in topic.documents:
            document["footer"] = "all rights reserved"

    run = tuned(tmp_path, main_url, make_topics(fill, 100), fields=["title", "text", "footer"])
    found = finding(run, "no_effect")
    assert found.title == "No difference on this corpus: the field footer"
    assert "score of none of" in found.evidence


def test_b_makes_no_difference_where_all_documents_are_equally_long(tmp_path, main_url):
    def fill(topic):
        for position in range(6):
            repeats = [topic.random.randint(0, 6) for _ in topic.terms]
            words = [term for term, count in zip(topic.terms, repeats, strict=True) for _ in range(count)]
            topic.documents.append((position % 2, {"title": "", "text": " ".join((words + ["filler"] * 20)[:20])}))

    found = finding(tuned(tmp_path, main_url, make_topics(fill), fields=["text"]), "no_effect")
    assert found.title == "No difference on this corpus: b.text"


@pytest.mark.parametrize("unjudged_lead", [True, False])
def test_unjudged_hits_matter_only_where_they_outrank_judged_ones(tmp_path, main_url, unjudged_lead):
    def fill(topic):
        topic.add(1, (1 if unjudged_lead else 5, 20))
        for _ in range(4):
            topic.add(None, (3, 20))

    run = tuned(tmp_path, main_url, make_topics(fill, 40), fields=["text"])
    if unjudged_lead:
        assert "20% of the baseline's top 10 hits have a grade" in finding(run, "unjudged").evidence
    else:
        assert "unjudged" not in kinds(run)


def test_a_gain_that_only_pushes_unjudged_hits_down_cannot_be_trusted(tmp_path, main_url):
    def fill(topic):
        topic.add(1, (2, 20), (1, 4))
        topic.add(None, (6, 20), (0, 4))
        topic.add(0, (1, 20), (0, 4))

    run = tuned(tmp_path, main_url, make_topics(fill))
    assert run.verdict == "adopt"
    assert "the verdict would be keep" in finding(run, "unjudged").evidence
