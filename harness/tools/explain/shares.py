"""A score as shares that add up to it, under settings that the index need not have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from harness.ranking.config import BM25_TYPES, RankingConfig
from harness.ranking.definition import IndexChange, IndexDefinition
from harness.ranking.lengths import stored_length
from harness.ranking.models import Bm25
from harness.ranking.parameters import Values
from harness.tools.explain.tree import Group, Node, Signal, Term, walk

# A document's terms by field, each with its frequency and positions.
Vectors = Mapping[str, Mapping[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class Part:
    """`share` is `score` times `scale`. For a term, `score` is `boost` times `idf` times `saturation`."""

    field: str | None  # None for a signal, such as popularity.
    term: str
    score: float
    scale: float = 1.0  # What tie breakers and score functions make of it.
    share: float = 0.0
    boost: float | None = None
    idf: float | None = None
    saturation: float | None = None
    frequency: float | None = None
    length: float | None = None  # The real one, where the document's text tells it.
    stored_length: float | None = None
    average_length: float | None = None
    document_frequency: list[float] | None = None
    documents: float | None = None
    inputs: dict[str, float] | None = None  # The model's k1, b and delta.


@dataclass(frozen=True)
class Breakdown:
    score: float
    parts: list[Part]  # The largest share first.
    fields: dict[str, float]  # Each field's share. What is missing from the score comes from signals.


@dataclass
class Scoring:
    """One side's arithmetic, applied to explanations from an index whose similarities may be others."""

    config: RankingConfig
    values: Values
    explained: IndexDefinition  # Of the index that the explanations come from.
    twins: Mapping[str, str] = field(default_factory=dict)  # Fields that were searched, and those they stand for.

    def __post_init__(self) -> None:
        self._wanted = self.config.definition.changed(self.config.needed_change(self.values) or IndexChange())

    def is_exact(self, tree: Node) -> bool:
        """False where a script or a nested query takes term scores that these settings change."""
        hidden = [node for group in walk(tree) if _is_opaque(group) for node in walk(group) if isinstance(node, Term)]
        return all(np.isclose(self._part(term, {}).score, term.value, rtol=1e-5, atol=0) for term in hidden)

    def breakdown(self, tree: Node, vectors: Vectors) -> Breakdown:
        score, leaves = _spread(tree, lambda term: self._part(term, vectors))
        parts = []
        fields: dict[str, float] = {}
        for leaf, part, scale in leaves:
            if part.score * scale or isinstance(leaf, Term):
                parts.append(replace(part, scale=scale, share=part.score * scale))
            if isinstance(leaf, Term):
                for name, fraction in _fractions(leaf, vectors).items():
                    name = self.twins.get(name, name)
                    fields[name] = fields.get(name, 0.0) + fraction * part.score * scale
        ordered = dict(sorted(fields.items(), key=lambda item: -item[1]))
        return Breakdown(score, sorted(parts, key=lambda part: (-part.share, -part.score)), ordered)

    def _part(self, term: Term, vectors: Vectors) -> Part:
        names = [self.twins.get(name, name) for name in term.fields]
        has_factor = term.k1 is not None and self._has_factor(
            _similarity(self.explained, term, next(iter(term.fields)))
        )
        boost = term.boost / (1 + (term.k1 or 0)) if has_factor else term.boost
        part = Part(
            "+".join(names),
            term.text,
            term.value,
            boost=float(f"{boost:.7g}"),
            frequency=term.frequency,
            length=_real_length(term, vectors, self.explained),
            stored_length=term.length,
            average_length=term.average,
            document_frequency=list(term.holders),
            documents=term.documents,
        )
        if (chosen := self._model(term, names[0])) is None:
            return part
        model, inputs = chosen
        idf, saturation = factors(
            model, inputs, term.frequency, term.length, term.average, term.holders, term.documents
        )
        return replace(part, score=boost * idf * saturation, idf=idf, saturation=saturation, inputs=inputs)

    def _model(self, term: Term, name: str) -> tuple[Bm25, dict[str, float]] | None:
        known = name in self.config.indexed.fields or name in self.config.twins
        if known and not term.pooled and (scorer := self.config.scorer(name)):
            return scorer.model, scorer.inputs_under(self.values)
        similarity = _similarity(self._wanted, term, name)
        if similarity["type"] not in BM25_TYPES or term.k1 is None:
            return None
        return Bm25(self._has_factor(similarity)), {"k1": similarity["k1"], "b": similarity["b"]}

    def _has_factor(self, similarity: Mapping[str, Any]) -> bool:
        return self.config.model.k1_factor or similarity["type"] == "LegacyBM25"


def factors(
    model: Bm25,
    inputs: Mapping[str, float],
    frequency: float,
    length: float,
    average: float,
    holders: Sequence[float],
    documents: float,
) -> tuple[float, float]:
    """One term's IDF and saturation."""
    arrays = {kind: np.asarray(value, float) for kind, value in inputs.items()}
    saturation = model.saturation(np.asarray(frequency, float), np.asarray(length), np.asarray(average), arrays)
    return float(model.idf(np.asarray(holders, float), np.asarray(documents, float)).sum()), float(saturation)


def _is_opaque(node: Node) -> bool:
    return isinstance(node, Group) and node.rule == "opaque"


def _similarity(definition: IndexDefinition, term: Term, name: str) -> dict[str, Any]:
    is_mapped = not term.pooled and name in definition.fields
    return definition.similarity(definition.field(name).similarity if is_mapped else "default")


def _spread(node: Node, score: Callable[[Term], Part]) -> tuple[float, list[tuple[Node, Part, float]]]:
    """A node's value, and each leaf below it with the scale that the way up gives it."""
    if not isinstance(node, Group):
        part = Part(None, node.text, node.value) if isinstance(node, Signal) else score(node)
        return part.score, [(node, part, 1.0)]
    below = [_spread(child, score) for child in node.children]
    scales = node.scales([value for value, _ in below])
    if node.rule == "product":  # Factors show in the scale of what they multiply.
        below, scales = below[:1], scales[:1]
    total, leaves = 0.0, []
    for (value, child_shares), outer in zip(below, scales, strict=True):
        total += value * outer
        leaves += [(leaf, part, scale * outer) for leaf, part, scale in child_shares]
    return total, leaves


def _real_length(term: Term, vectors: Vectors, definition: IndexDefinition) -> float | None:
    """Norms count positions, tokens or distinct terms, as the field is set up. The stored length tells which."""
    if (
        not term.pooled
        and (name := next(iter(term.fields))) in definition.fields
        and not definition.field(name).has_norms
    ):
        return None
    counts = np.zeros((len(term.fields), 3))
    for row, name in zip(counts, term.fields, strict=True):
        terms = vectors.get(name, {}).values()
        positions = {token.get("position") for term in terms for token in term.get("tokens", ())}
        row[:] = len(positions), sum(term["term_freq"] for term in terms), len(terms)
    weights = np.array(list(term.fields.values()))
    stored = stored_length(np.floor(weights @ stored_length(counts) + 0.5))
    return next((float(real) for real, kept in zip(weights @ counts, stored, strict=True) if kept == term.length), None)


def _fractions(term: Term, vectors: Vectors) -> dict[str, float]:
    """A pooled term's share falls to its fields by their weighted frequencies."""
    found = {
        name: weight * sum(vectors.get(name, {}).get(word, {}).get("term_freq", 0) for word in term.text.split(" | "))
        for name, weight in term.fields.items()
    }
    if not (total := sum(found.values())):
        return {"+".join(term.fields): 1.0}
    return {name: share / total for name, share in found.items() if share}
