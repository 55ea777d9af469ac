"""Limits that steer the search on train, and veto a winner on validation."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from harness.data.splits.text import plain_text
from harness.data.types import Query, Rankings
from harness.stats.rules import Guardrails
from harness.util.errors import StudyError, near_miss

_ROUNDING = 1e-9


def check_group_names(rules: Guardrails, groups: Collection[str]) -> None:
    """A limit on a group that does not exist would guard nothing."""
    for name in rules.max_group_loss if isinstance(rules.max_group_loss, dict) else ():
        if name not in groups:
            raise StudyError(f"guardrails.max_group_loss: no query is in a group '{name}'. {near_miss(name, groups)}")


def pinned_queries(rules: Guardrails, queries: Sequence[Query]) -> list[Query]:
    """The query of each pin, in order: found by id, else by text, else a new query with the pin's text."""
    if not rules.pinned:
        return []
    by_id = {query.id: query for query in queries}
    by_text = {plain_text(query.text): query for query in queries} | {query.text: query for query in queries}
    return [
        by_id.get(pin.query)
        or by_text.get(pin.query)
        or by_text.get(plain_text(pin.query))
        or Query(f"pinned:{pin.query}", pin.query)
        for pin in rules.pinned
    ]


def group_masks(ids: Sequence[str], groups: Mapping[str, Collection[str]]) -> dict[str, np.ndarray]:
    """For each group, which of `ids` belong to it."""
    position = {id_: number for number, id_ in enumerate(ids)}
    masks = {name: np.zeros(len(ids), dtype=bool) for name in groups}
    for name, members in groups.items():
        masks[name][[position[id_] for id_ in members if id_ in position]] = True
    return masks


def group_violation(
    scores: np.ndarray,
    baseline: np.ndarray,
    weights: np.ndarray | None,
    masks: Mapping[str, np.ndarray],
    rules: Guardrails,
) -> np.ndarray:
    """For each row of `scores[trials, queries]`, the groups' summed losses beyond their limits. 0 passes."""
    violation = np.zeros(scores.shape[:-1])
    for _, losses, limit in _group_losses(scores, baseline, weights, masks, rules):
        violation += np.where(losses > limit + _ROUNDING, losses - limit, 0.0)
    return violation


def vetoes(
    rules: Guardrails,
    *,
    metric: str,
    baseline: np.ndarray,
    tuned: np.ndarray,
    weights: np.ndarray | None,
    masks: Mapping[str, np.ndarray],
    pinned: Sequence[Query] = (),
    rankings: Rankings | None = None,
) -> list[str]:
    """A sentence for each broken guardrail.

    `pinned` comes from `pinned_queries`, and `rankings` holds their tuned hits, at least as deep as each pin's `top`.
    """
    sentences = [
        f"The group '{name}' lost {float(loss):.4f} {metric}, and may lose {limit:g}."
        for name, loss, limit in _group_losses(tuned, baseline, weights, masks, rules)
        if loss > limit + _ROUNDING
    ]
    for pin, query in zip(rules.pinned, pinned, strict=True):
        hits = (rankings or {})[query.id]
        if pin.document not in hits[: pin.top]:
            found = f"at rank {hits.index(pin.document) + 1}" if pin.document in hits else "missing"
            sentences.append(
                f"The query '{query.text}' must keep document '{pin.document}' in its top {pin.top}, but it is {found}."
            )
    return sentences


def no_hits_veto(rules: Guardrails, baseline: float, tuned: float) -> list[str]:
    """A sentence if the share of queries without hits rose too far."""
    if tuned - baseline <= rules.max_no_hits_rise + _ROUNDING:
        return []
    return [
        f"The share of queries without hits rose from {baseline:.1%} to {tuned:.1%}, "
        f"and `max_no_hits_rise` allows {rules.max_no_hits_rise:g}."
    ]


def _group_losses(
    scores: np.ndarray,
    baseline: np.ndarray,
    weights: np.ndarray | None,
    masks: Mapping[str, np.ndarray],
    rules: Guardrails,
) -> Iterator[tuple[str, np.ndarray, float]]:
    for name, mask in masks.items():
        if (limit := rules.loss_limit(name)) is None:
            continue
        shares = np.ones(np.count_nonzero(mask)) if weights is None else weights[mask]
        if shares.sum() > 0:
            yield name, (baseline[mask] - scores[..., mask]) @ (shares / shares.sum()), limit
