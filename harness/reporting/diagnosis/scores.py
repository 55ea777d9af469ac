"""Problems that show in the scores."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from harness.reporting.diagnosis.case import EXAMPLES, Case, Finding
from harness.runs.metrics import QuerySample
from harness.util.text import signed

_NOTABLE_RISE, _NOTABLE_FALL = 0.005, 0.002

_SMALLEST_GROUP = 8
_WEAK_GAP = 0.15  # Below the other queries.
_WEAK_ERRORS = 3.0  # In standard errors, which leaves room for testing many groups.

_NOTABLE_NO_HITS = 0.02

_WELL_JUDGED = 0.9
_BARELY_JUDGED = 0.5


def overfitting(case: Case) -> Finding | None:
    train, validation = case.result.train, case.result.validation
    if train["gain"] < _NOTABLE_RISE or validation["gain"] > -_NOTABLE_FALL:
        return None
    chance = " The fall is within chance." if validation["high"] >= 0 else ""
    return Finding(
        "overfit",
        "Train rose while validation fell",
        f"{case.metric} rose by {train['gain']:.4f} on the {train['queries']:,} queries that the search learnt from, "
        f"and fell by {-validation['gain']:.4f} on the {validation['queries']:,} that it never saw.{chance}",
        case.moves(case.validation, sign=-1),
        "Keep the baseline. Judge more queries, check that both sets are of the same kind, or fix some settings "
        "under `parameters` so that there is less to fit. More trials will not help.",
    )


def unjudged_hits(case: Case) -> Finding | None:
    """Many collections judge only the relevant documents, so a low judged share alone is no finding."""
    row = case.overall("validation", case.judged_metric)
    variant = min(("tuned", "baseline"), key=row.__getitem__)
    rankings = {id_: hits for id_ in case.validation if (hits := case.run.rankings[variant][id_])}
    blind = [id_ for id_, hits in rankings.items() if hits[0] not in case.queries[id_].grades]
    condensed = case.result.without_unjudged
    flips = condensed["verdict"] != case.run.verdict and row[variant] < _WELL_JUDGED and not case.names_relevant_only
    if not flips and not (row[variant] < _BARELY_JUDGED and len(blind) > len(rankings) / 2):
        return None

    depth = case.measure.cutoff or 10
    unjudged = {id_: sum(key not in case.queries[id_].grades for key in hits[:depth]) for id_, hits in rankings.items()}
    worst = sorted(blind or rankings, key=lambda id_: (-abs(case.change(id_)), -unjudged[id_]))
    evidence = (
        f"On validation, {row['baseline']:.0%} of the baseline's top {depth} hits have a grade"
        + (f", and {row['tuned']:.0%} of the tuned ones" if case.changed else "")
        + f". The rest count as irrelevant. For {len(blind):,} of {len(rankings):,} queries the first hit has none."
    )
    if flips:
        evidence += (
            f" With unjudged hits left out, the change is {signed(condensed['gain'])} and the verdict would be "
            f"{condensed['verdict']}."
        )
    return Finding(
        "unjudged",
        "Too many hits are unjudged to tell",
        evidence,
        [
            case.example(id_, f"{unjudged[id_]} of {len(rankings[id_][:depth])} {variant} hits unjudged")
            for id_ in [id_ for id_ in worst if unjudged[id_]][:EXAMPLES]
        ],
        "Grade the unjudged hits (`bm25-harness sheet export` lists them), add the grades and tune again. "
        "If your judgments already name every relevant document, the scores stand.",
    )


def no_hits(case: Case) -> Finding | None:
    rankings = case.run.rankings[case.run.recommended]
    share = QuerySample(case.run.queries).no_hits(rankings)
    if share < _NOTABLE_NO_HITS:
        return None
    empty = sorted((id_ for id_ in case.queries if not rankings[id_]), key=lambda id_: -case.queries[id_].query.weight)
    weighted = " by weight" * (len({labelled.query.weight for labelled in case.run.queries}) > 1)
    return Finding(
        "no_hits",
        "Some queries return nothing",
        f"With the {case.run.recommended} settings, {len(empty):,} of {len(case.queries):,} queries "
        f"({share:.0%}{weighted}) have no hits, though each has a relevant document. "
        "They score 0, whatever k1, b and the boosts are.",
        [case.example(id_, "no hits") for id_ in empty[:EXAMPLES]],
        "Loosen the match: `operator: or`, a lower `minimum_should_match`, fuzziness, stemming or another field. "
        "Check the query's filters too." + case.suggest_exploring("all of those ways to loosen it"),
    )


def weak_group(case: Case) -> Finding | None:
    """Under the recommended settings, on train and validation together."""
    variant = case.run.recommended
    weak = sorted(_weak_groups(case, variant))
    if not weak:
        return None
    group_score, others, overall, name, members = weak[0]
    also = f" Also weak: {', '.join(f'“{group[3]}” ({group[0]:.3f})' for group in weak[1:6])}." if weak[1:] else ""
    worst = sorted(members, key=lambda id_: case.score(variant, id_))[:EXAMPLES]
    return Finding(
        "weak_group",
        f"The query group “{name}” is weak behind the average",
        f"With the {variant} settings its {len(members):,} queries score {group_score:.3f} {case.metric}, "
        f"and the others {others:.3f}. The average of {overall:.3f} hides that.{also}",
        [case.example(id_, f"scores {case.score(variant, id_):.3f}") for id_ in worst],
        "Read its worst queries for a common cause, such as an analyzer that splits codes or a field that is not "
        "searched. Tune the group in a study of its own, and protect it with `guardrails.max_group_loss`."
        + case.suggest_exploring("other analyzers and fields"),
    )


def _weak_groups(case: Case, variant: str) -> Iterator[tuple[float, float, float, str, list[str]]]:
    """Each one's score, the other queries' and everybody's, then its name and its queries."""
    queries = [labelled for labelled in case.queries.values() if labelled.query.weight > 0]
    scores = np.array([case.score(variant, labelled.query.id) for labelled in queries])
    weights = np.array([labelled.query.weight for labelled in queries])
    positions = defaultdict(list)
    for position, labelled in enumerate(queries):
        for group in labelled.groups:
            positions[group].append(position)
    for name, members in positions.items():
        if len(members) < _SMALLEST_GROUP or weights[members].sum() > weights.sum() / 2:
            continue
        inside = np.zeros(len(queries), bool)
        inside[members] = True
        group_score, others = (float(np.average(scores[mask], weights=weights[mask])) for mask in (inside, ~inside))
        spread = max(scores.std(), scores[inside].std())
        error = spread * math.sqrt(sum(np.sum(w**2) / w.sum() ** 2 for w in (weights[inside], weights[~inside])))
        if others - group_score >= max(_WEAK_GAP, _WEAK_ERRORS * error):
            yield (
                group_score,
                others,
                float(np.average(scores, weights=weights)),
                name,
                [queries[p].query.id for p in members],
            )
