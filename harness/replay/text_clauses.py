"""Trees for the clauses that analyse text: the `match` family, multi_match and combined_fields."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from harness.ranking.analyzers import search_analyzer
from harness.ranking.as_you_type import AS_YOU_TYPE
from harness.ranking.clauses import has_clause, scored_patterns
from harness.ranking.config import RankingConfig, Scorer
from harness.ranking.definition import VALUE_TYPES, Field, is_true
from harness.ranking.template import Tunable
from harness.replay import tree
from harness.replay.field_lists import TEXT_TYPES, FieldLists
from harness.replay.merging import merging
from harness.replay.tokens import (
    MAX_PATHS,
    OF_FIELD,
    Path,
    Stack,
    Token,
    count_paths,
    flattened,
    is_graph,
    is_one_clause,
    minimum_to_match,
    segments,
)
from harness.replay.tree import Leaf, Node, Tree, Weight
from harness.util.errors import NotReplayableError

Analyse = Callable[[str, str], Sequence[Token]]  # From an analyzer's name and a text.
Options = Mapping[str, Any]

_BOOLEAN = {"query", "operator", "minimum_should_match", "auto_generate_synonyms_phrase_query"}
_ANY = {"analyzer", "zero_terms_query", "boost", "_name"}
_FUZZY = {"fuzziness", "prefix_length", "max_expansions", "fuzzy_transpositions", "fuzzy_rewrite"}
MATCH_OPTIONS = _BOOLEAN | _ANY | _FUZZY | {"lenient"}
PHRASE_OPTIONS = {"query", "slop"} | _ANY
PHRASE_PREFIX_OPTIONS = PHRASE_OPTIONS | {"max_expansions"}
MULTI_MATCH_OPTIONS = MATCH_OPTIONS | {"fields", "type", "tie_breaker", "slop"}
COMBINED_OPTIONS = _BOOLEAN | _ANY | {"fields"}
BLENDED_REWRITE = "top_terms_blended_freqs_50"
_SCORING_REWRITE = re.compile(r"top_terms_(blended_freqs_)?\d+|scoring_boolean")


class TextClauses:
    def __init__(self, config: RankingConfig, analyse: Analyse, *, dfs: bool) -> None:
        self._config, self._analyse, self._dfs = config, analyse, dfs
        self.lists = FieldLists(config)
        self._field = self.lists.field
        self._analyzers: dict[tuple[str, bool], str] = {}
        self._scorers: dict[tuple[str, str], Scorer | None] = {}
        self.sums_blends = False  # Whether some cross_fields can have a tie_breaker of 1.
        self.path = ""  # Of the `nested` clause that is being planned.

    def match(self, field: str, options: Options, weight: Weight, *, prefix: bool = False) -> Tree:
        """With `prefix`, a match_bool_prefix."""
        scorer, kind = self.scorer(field), "match_bool_prefix" if prefix else "match"
        if scorer is None:
            return self._captured([field], {kind: {field: _only(options, MATCH_OPTIONS)}}, weight)

        def stack(terms: tuple[str, ...]) -> Tree:
            if len(terms) == 1 and options.get("fuzziness") is not None:
                return self._fuzzy(field, scorer, terms[0], options, weight)
            return Leaf(tree.Terms(field, terms), weight)

        found = _boolean(
            flattened(self._tokens(field, options)),
            options,
            weight,
            stack=stack,
            phrase=lambda path: self._path_phrase(field, path, weight),
            phrases=self._field(field).has_positions,
            last=(lambda term: tree.captured({"prefix": {scorer.field: term}}, weight)) if prefix else None,
        )
        if "fuzziness" not in options:
            return found
        kept = MATCH_OPTIONS - {"zero_terms_query", "lenient"}
        return merging(found, weight, lambda: {kind: {scorer.field: _only(options, kept)}})

    def phrase(self, field: str, options: Options, weight: Weight, *, prefix: bool = False) -> Tree:
        """With `prefix`, a match_phrase_prefix."""
        scorer, kind = self.scorer(field), "match_phrase_prefix" if prefix else "match_phrase"
        kept = PHRASE_PREFIX_OPTIONS if prefix else PHRASE_OPTIONS
        if scorer is None:
            return self._captured([field], {kind: {field: _only(options, kept)}}, weight)
        tokens = flattened(self._tokens(field, options, quoted=True))
        terms = tuple(token.term for token in tokens)
        if not tokens:
            return _no_terms(options, weight)
        if is_one_clause(tokens) and not prefix:
            return Leaf(tree.Terms(field, terms), weight)
        if not (self._field(field).has_positions or is_one_clause(tokens)):
            return tree.NOTHING  # Or an error, unless the clause is lenient.
        clause = {kind: {scorer.field: _only(options, kept - {"zero_terms_query"})}}
        one_position = tokens[0].position == tokens[-1].position
        if prefix and one_position and not is_graph(tokens):
            return self.expanded(field, clause, weight, "scoring_boolean")
        if prefix and "index_prefixes" in self._field(field).mapping:
            raise NotReplayableError(f"a phrase prefix on {field}, which index_prefixes scores on a hidden field")
        if prefix and (is_graph(tokens) or self._dfs):
            raise NotReplayableError(f"a phrase prefix on {field} with a multi-word synonym, or under DFS")
        # The engine scores each wording of a sloppy phrase apart, and each term of a phrase of one position.
        parts = len(tokens) if one_position else count_paths(tokens)
        if parts > MAX_PATHS and options.get("slop"):
            raise NotReplayableError(f"a phrase with more than {MAX_PATHS} wordings: {options['query']}")
        found = [self._phrase_leaf(field, clause, terms, weight, part) for part in range(min(parts, MAX_PATHS))]
        return tree.any_of(found)._replace(bool_weight=weight if is_graph(tokens) and options.get("slop") else None)

    def span(self, clause: Options, weight: Weight) -> Tree:
        """A span query, which scores as a phrase does."""
        field, *others = dict.fromkeys(scored_patterns(clause))
        if others or self._dfs or not self.scorer(field) or has_clause(clause, "field_masking_span"):
            raise NotReplayableError(f"the clause {tree.shown(clause)}")
        return Leaf(tree.Phrase(field, tree.clause_bytes(clause), 0, ()), weight)

    def expanded(self, field: str, clause: Options, weight: Weight, rewrite: str | None) -> Tree:
        """A clause that stands for many terms of one field, and that scores them as `rewrite` says."""
        if not _SCORING_REWRITE.fullmatch(rewrite or ""):
            return tree.captured(clause, weight)
        if self.scorer(field) is None:
            return self._captured([field], clause, weight, expands=True)
        return Leaf(tree.Expansion(field, tree.clause_bytes(clause), "blended" in str(rewrite)), weight)

    def multi_match(self, options: Options, weight: Weight, fields: Mapping[str, Weight] | None = None) -> Tree:
        """`fields` replaces the clause's."""
        kind = options.get("type", "best_fields")
        if kind not in ("best_fields", "most_fields", "cross_fields", "phrase", "phrase_prefix", "bool_prefix"):
            raise NotReplayableError(f"a multi_match of type {kind}")
        fields = self.lists.resolve(options.get("fields")) if fields is None else fields
        tie_breaker = tree.ONE.times(options.get("tie_breaker", kind in ("most_fields", "bool_prefix")))
        text = {name: weight.by(boost) for name, boost in fields.items() if self.scorer(name)}
        others = {name: boost for name, boost in fields.items() if name not in text}
        if kind == "cross_fields":
            tuned = (self._config.parameters[name] for name in tie_breaker.parameters)
            self.sums_blends |= tie_breaker == tree.ONE or any(
                1 in (parameter.current, parameter.high) for parameter in tuned
            )
            groups: dict[str, dict[str, Weight]] = defaultdict(dict)
            for name, boost in text.items():
                groups[self._analyzer(name, options)][name] = boost
            parts = [self._blended(group, options, weight, tie_breaker) for group in groups.values()]
            if matching := {name: boost for name, boost in others.items() if self._may_match(name, options)}:
                parts.append(self._blended_others(matching, groups, options, weight))
            parts += [tree.NOTHING] * (len(matching) < len(others))
        else:
            plan, prefix = self.phrase if "phrase" in kind else self.match, kind.endswith("_prefix")
            parts = [plan(name, options, boost, prefix=prefix) for name, boost in text.items()]
            parts += [self._other(name, options, weight.by(boost)) for name, boost in others.items()]
        parts = [part for part in parts if part is not tree.NO_TERMS]
        if "zero_terms_query" in options and self._config.distribution == "elasticsearch":
            self._check_empty_fields(parts, options)
        return tree.best_of(parts, tie_breaker) if parts else tree.NO_TERMS

    def _check_empty_fields(self, parts: Sequence[Tree], options: Options) -> None:
        """Elasticsearch leaves out of a pattern the fields that a shard lacks. That shows only where they match all."""
        match_all = any(isinstance(part, Leaf) and isinstance(part.source, tree.Everything) for part in parts)
        adds_up = options.get("tie_breaker", options.get("type") in ("most_fields", "bool_prefix"))
        if match_all and adds_up and "*" in str(options.get("fields") or "*"):
            raise NotReplayableError("zero_terms_query on a field pattern whose fields' scores are added up")

    def count_terms(self, field: str, options: Options, *, quoted: bool = False) -> int:
        """How many terms the text has in a field. One that is not text takes it whole."""
        return len(self._tokens(field, options, quoted=quoted)) if self._field(field).type in TEXT_TYPES else 1

    def scorer(self, field: str) -> Scorer | None:
        """None unless BM25 scores the field as text, in the documents that are being searched."""
        if (self.path, field) not in self._scorers:
            known = field in self.lists.known or field in self._config.twins
            here = known and self._config.definition.scored_path(self._field(field)) == self.path
            self._scorers[self.path, field] = self._config.scorer(field) if here else None
        return self._scorers[self.path, field]

    def is_elsewhere(self, field: str) -> bool:
        """Whether the field belongs to other documents than those being searched, and so matches nothing."""
        known = field in self.lists.known or field in self._config.twins
        return known and self._config.definition.scored_path(self._field(field)) not in (None, self.path)

    def _fuzzy(self, field: str, scorer: Scorer, term: str, options: Options, weight: Weight) -> Tree:
        edits, rewrite = _edits(options["fuzziness"], term), options.get("fuzzy_rewrite")
        if not (edits or rewrite or self._dfs):
            return Leaf(tree.Terms(field, (term,)), weight)
        fuzzy = {
            "value": term,
            "fuzziness": edits,
            "prefix_length": options.get("prefix_length", 0),
            "max_expansions": options.get("max_expansions", 50),
            "transpositions": options.get("fuzzy_transpositions", True),
        }
        clause = {"fuzzy": {scorer.field: fuzzy | ({"rewrite": rewrite} if rewrite else {})}}
        return self.expanded(field, clause, weight, rewrite or BLENDED_REWRITE)

    def combined_fields(self, options: Options, weight: Weight) -> Tree:
        fields = tuple(sorted(self.lists.resolve(options["fields"]).items()))
        if not all(self.scorer(field) for field, _ in fields):
            raise NotReplayableError("combined_fields over a field that BM25 does not score")
        tokens = self._tokens(fields[0][0], options)

        def apart(terms: Sequence[str]) -> list[Tree]:
            return [Leaf(tree.Combined(fields, (term,)), weight) for term in terms]

        def phrase(path: Path) -> Tree:
            return tree.any_of([self._path_phrase(field, path, weight.by(boost)) for field, boost in fields])

        def stack(terms: tuple[str, ...]) -> Tree:
            if self._config.distribution == "opensearch":
                return _joined(apart(terms), {"operator": _operator(options)}, weight)
            if len(terms) > 1 and self._config.release > (9, 1):  # Some later release began to score them apart.
                raise NotReplayableError(f"combined_fields with the stacked terms {', '.join(terms)} on this release")
            return Leaf(tree.Combined(fields, tuple(dict.fromkeys(terms))), weight)

        if self._config.distribution == "elasticsearch":
            phrases = all(self._field(field).has_positions for field, _ in fields)
            return _boolean(flattened(tokens), options, weight, stack=stack, phrase=phrase, phrases=phrases)
        if tokens and is_one_clause(tokens):  # OpenSearch makes a `bool` even of one term.
            return _joined(apart([token.term for token in tokens]), options, weight)
        return _boolean(tokens, options, weight, stack=stack, phrase=phrase, phrases=False)

    def _blended(self, fields: Mapping[str, Weight], options: Options, weight: Weight, tie_breaker: Weight) -> Tree:
        first = next(iter(fields))
        if len(fields) == 1:
            return self.match(first, options, fields[first])
        positions = [self._field(field).has_positions for field in fields]

        def stack(terms: tuple[str, ...]) -> Tree:
            blend = tuple((field, term) for field in fields for term in terms)
            return tree.best_of([Leaf(tree.Blended(f, term, blend), fields[f]) for f, term in blend], tie_breaker)

        def phrase(path: Path) -> Tree:
            if not all(positions):
                raise NotReplayableError(
                    "cross_fields with a multi-word synonym, where only some fields have positions"
                )
            return tree.best_of([self._path_phrase(f, path, boost) for f, boost in fields.items()], tie_breaker)

        tokens = flattened(self._tokens(first, options))
        return _boolean(tokens, options, weight, stack=stack, phrase=phrase, phrases=any(positions))

    def _blended_others(
        self, fields: Mapping[str, Weight], analyzers: Mapping[str, Any], options: Options, weight: Weight
    ) -> Tree:
        """The fields of `cross_fields` that BM25 does not score as text. They must form one group of their own."""
        groups = {self._group(self._field(name), options) for name in fields}
        if len(fields) == 1 and groups.isdisjoint(analyzers):
            ((name, boost),) = fields.items()
            return self._others({name: tree.ONE}, _only(options, set(options) - {"tie_breaker"}), weight.by(boost))
        if len(groups) > 1 or not groups.isdisjoint(analyzers) or any(boost.parameters for boost in fields.values()):
            raise NotReplayableError(
                f"cross_fields that blends in {', '.join(fields)}, which BM25 does not score as text"
            )
        return self._others(fields, options, weight)

    def _group(self, field: Field, options: Options) -> str:
        if "analyzer" in options or field.type in TEXT_TYPES:
            return self._analyzer(field.name, options)
        return f"_{field.mapping.get('normalizer')} {is_true(field.mapping.get('split_queries_on_whitespace'))}"

    def _other(self, field: str, options: Options, weight: Weight) -> Tree:
        """A field of a multi_match that BM25 does not score as text."""
        if not self.count_terms(field, options, quoted="phrase" in options.get("type", "")):
            return _no_terms(options, weight)
        if self.is_elsewhere(field) or not self._may_match(field, options):
            return tree.NOTHING
        return self._others({field: tree.ONE}, options, weight)

    def _others(self, fields: Mapping[str, Weight], options: Options, weight: Weight) -> Tree:
        kept = MULTI_MATCH_OPTIONS - ({"tie_breaker"} if len(fields) == 1 else set())
        listed = [f"{name}^{boost.constant}" for name, boost in fields.items()]
        return self._captured(
            list(fields), {"multi_match": _only(options, kept) | {"fields": listed, "lenient": True}}, weight
        )

    def _may_match(self, field: str, options: Options) -> bool:
        """Spares the engine a search of each number and date for each text that holds only words."""
        as_typed = "analyzer" not in options
        return not (as_typed and self._field(field).type in VALUE_TYPES) or any(map(str.isdigit, _text(options)))

    def _captured(self, fields: Sequence[str], clause: Options, weight: Weight, *, expands: bool = False) -> Tree:
        expands |= has_clause(clause, "fuzziness")
        if (
            expands
            and self._dfs
            and not all(self._field(field).type in VALUE_TYPES for field in fields if field in self.lists.known)
        ):
            # Captured alone, it would lack the statistics that other clauses bring from shards where it has no term.
            raise NotReplayableError(f"a fuzzy word on {fields[0]} under DFS, which BM25 does not score as text")
        if any(field in self._config.moved_fields and not self.is_elsewhere(field) for field in fields):
            raise NotReplayableError(f"the clause {tree.shown(clause)}, which the tuned default similarity scores")
        return tree.captured(clause, weight)

    def _path_phrase(self, field: str, path: Path, weight: Weight) -> Leaf:
        terms, source = tuple(token.term for token in path), self._field(field).name
        gaps = [later.position - earlier.position - 1 for earlier, later in pairwise(path)]
        if not any(gaps) and all(term.split() == [term] for term in terms):
            clause = {"match_phrase": {source: {"query": " ".join(terms), "analyzer": "whitespace"}}}
            return self._phrase_leaf(field, clause, terms, weight)
        # No text analyses to this, but spans can say it. They count a repeated term's rarity only once.
        if len(set(terms)) < len(terms):
            raise NotReplayableError(f"a synonym with both a gap and a repeated term: {' '.join(terms)}")
        spans: list[Any] = []
        for gap, term in zip([0, *gaps], terms, strict=True):
            spans += [{"span_gap": {source: gap}}] * bool(gap) + [{"span_term": {source: term}}]
        return self._phrase_leaf(field, {"span_near": {"clauses": spans, "slop": 0, "in_order": True}}, terms, weight)

    def _phrase_leaf(self, field: str, clause: Options, terms: tuple[str, ...], weight: Weight, part: int = 0) -> Leaf:
        if is_true(self._field(field).mapping.get("index_phrases")):
            raise NotReplayableError(f"a phrase on {field}, which index_phrases scores on a hidden field")
        return Leaf(tree.Phrase(field, tree.clause_bytes(clause), part, terms), weight)

    def _analyzer(self, field: str, options: Options, *, quoted: bool = False) -> str:
        if (field, quoted) not in self._analyzers:
            self._analyzers[field, quoted] = search_analyzer(
                self._config.definition, self._field(field), quoted=quoted, distribution=self._config.distribution
            )
            if self._field(field).type == AS_YOU_TYPE and field not in self._config.definition.fields:
                self._analyzers[field, quoted] = OF_FIELD + field  # It has no name.
        return str(options.get("analyzer") or self._analyzers[field, quoted])

    def _tokens(self, field: str, options: Options, *, quoted: bool = False) -> Sequence[Token]:
        return self._analyse(self._analyzer(field, options, quoted=quoted), _text(options))


def _boolean(
    tokens: Sequence[Token],
    options: Options,
    weight: Weight,
    *,
    stack: Callable[[tuple[str, ...]], Tree],
    phrase: Callable[[Path], Tree],
    phrases: bool,
    last: Callable[[str], Tree] | None = None,
) -> Tree:
    """`last` takes the place of `stack` for a word that ends the text."""
    phrases &= is_true(options.get("auto_generate_synonyms_phrase_query", True))

    def wording(path: Path) -> Tree:
        if len(path) > 1 and phrases:
            return phrase(path)
        return Node(tree.SUM, [(tree.REQUIRED, stack((token.term,))) for token in path])

    if not tokens:
        return _no_terms(options, weight)
    parts = [Stack(tuple(token.term for token in tokens))] if is_one_clause(tokens) else segments(tokens)
    clauses = [stack(p.terms) if isinstance(p, Stack) else tree.any_of([*map(wording, p.paths)]) for p in parts]
    if last and not isinstance(parts[-1], Stack) and phrases:
        raise NotReplayableError("a prefix that is a multi-word synonym")
    if (
        last
        and isinstance(parts[-1], Stack)
        and len(parts[-1].terms) == 1
        and (tokens[-1].ends_text or is_graph(tokens))
    ):
        clauses[-1] = last(parts[-1].terms[0])
    return clauses[0] if is_one_clause(tokens) else _joined(clauses, options, weight)


def _joined(clauses: Sequence[Tree], options: Options, weight: Weight) -> Tree:
    required = _operator(options) == "and" and bool(clauses)
    minimum = max(minimum_should_match(options, 0 if required else len(clauses)), not required)
    children = [(tree.REQUIRED if required else tree.OPTIONAL, clause) for clause in clauses]
    return Node(tree.SUM, children, minimum, bool_weight=weight)


def _edits(fuzziness: Any, term: str) -> int:
    if isinstance(fuzziness, Tunable):
        raise NotReplayableError("a tunable fuzziness")
    name, _, lengths = str(fuzziness).upper().partition(":")
    if name != "AUTO":
        return min(int(float(name)), 2)
    return sum(len(term) >= int(length) for length in (lengths or "3,6").split(","))


def _operator(options: Options) -> str:
    return options.get("operator", "or").lower()


def _text(options: Options) -> str:
    text = options["query"]
    return text if isinstance(text, str) else tree.clause_bytes(text).decode()


def minimum_should_match(options: Options, clauses: int) -> int:
    specification = options.get("minimum_should_match")
    if isinstance(specification, Tunable):
        raise NotReplayableError("a tunable minimum_should_match")
    return 0 if specification is None else minimum_to_match(clauses, specification)


def _only(options: Options, kept: set[str]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key in kept and key != "boost"}


def _no_terms(options: Options, weight: Weight) -> Tree:
    return tree.everything(weight) if options.get("zero_terms_query", "none").lower() == "all" else tree.NO_TERMS
