"""Faults of a study's inputs that explain its verdict better than the test does, and so come first."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.data.judgments.origins import is_model, mentions_model
from harness.data.types import Rankings
from harness.runs.run import Labelled
from harness.stats.decision import MORE_QUERIES
from harness.tuning.checks import IndexFindings

_MOST = 0.5
_TITLES = 0.7  # People do search for titles, but seldom this often.
_ALIKE = 0.9


def with_caveat(
    metrics: Mapping[str, Any], findings: IndexFindings, queries: Sequence[Labelled], baseline: Rankings
) -> dict[str, Any]:
    """The verdict's fields, with the reason opening on such a fault if there is one."""
    kind, sentence = _caveat(metrics, findings, queries, baseline)
    if not kind:
        return dict(metrics)
    return {**metrics, "caveat": kind, "reason": f"{sentence} {metrics['reason'].removesuffix(MORE_QUERIES).rstrip()}"}


def with_label_source(metrics: Mapping[str, Any], origin: str | None) -> dict[str, Any]:
    """The verdict's fields, with the reason opening on a model's labels if it rests on any."""
    if not origin or not mentions_model(origin):
        return dict(metrics)
    wholly = all(map(is_model, origin.split(" and ")))
    opening = f"This rests {'' if wholly else 'partly '}on model-labelled judgments."
    return {**metrics, "reason": f"{opening} {metrics['reason']}"}


def _caveat(
    metrics: Mapping[str, Any], findings: IndexFindings, queries: Sequence[Labelled], baseline: Rankings
) -> tuple[str | None, str]:
    if findings.title_queries >= _TITLES and metrics["outlook"] != "no_gain":
        return "titles", (
            f"The gain is about finding titles: about {findings.title_queries:.0%} of the queries are the title of a "
            "relevant document. Settings tuned for that can do much worse on other queries, so judge real ones first."
        )
    if (missing := len(findings.missing_ids) / findings.judged_documents) >= _MOST:
        return "missing_ids", (
            f"{missing:.0%} of the judged documents are not in the index, so most grades count for nothing. "
            "Check that the judgments are for this index, and `id_field`."
        )
    if (empty := metrics["no_hits"]["baseline"]) >= _MOST:
        return "no_hits", f"{empty:.0%} of the queries return nothing, so most have no ranking to improve."
    if metrics["verdict"] == "adopt":
        return None, ""
    graded = [{labelled.grades.get(key) for key in baseline[labelled.query.id]} for labelled in queries]
    answered = [grades for grades in graded if grades]
    if not any(grade and grade > 0 for grades in answered for grade in grades):
        return "nothing_found", "No query has a relevant document among its hits. Check the fields and the analyzer."
    if (alike := sum(len(grades) == 1 and None not in grades for grades in answered) / len(answered)) >= _ALIKE:
        return "same_grades", (
            f"For {alike:.0%} of the queries every hit has the same grade, so no order is better than another. "
            "Check the grades, and tell better hits from worse ones."
        )
    return None, ""
