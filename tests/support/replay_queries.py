"""Random query DSL, with marked numbers, for the indices of `replay_indices`."""

import itertools
import json

from harness.data.types import Query
from tests.support.replay_indices import COLOURS, NESTED_FIELDS, TEXT_FIELDS, UNTUNED, WORDS, random_vector, text

_MODIFIERS = ("none", "log1p", "log2p", "ln1p", "ln2p", "sqrt", "square")
_MINIMUMS = (1, 2, "2", -1, "60%", "-30%", "100%", "2<70%", "1<-1 3<50%", 0)
_SORTS = (["_score"], ["_score", {"year": "desc"}], [{"_score": "desc"}, {"popularity": {"order": "asc"}}, "sku"])
_SCRIPTS = (
    "_score * (doc['year'].size() == 0 ? 1 : doc['year'].value - 37)",
    "_score + (doc['popularity'].size() == 0 ? 0 : doc['popularity'].value)",
    "0.5 * _score + 2",
    "doc['year'].size() + 0.5",
)


def _operand(rng, *, simple, depth):
    word = rng.choice(WORDS)
    choices = [word] * 5 + [f'"{text(rng, 2)}"', f'"{text(rng, 2)}"~2', f"{word}~", f"{word}~1", f"{word[:2]}*"]
    if depth:
        choices.append(f"({typed_query(rng, simple=simple, depth=depth - 1)})")
    if not simple:
        choices += [f"title:{word}", f"body:({text(rng, 2)})", "s?fa", "/l.m[pb]/", "year:[40 TO 42]", "year:>41"]
        choices += [f"colour:{word}", "_exists_:rare", f"absent:{word}", "oak\\:red"]
    boost = "" if simple else rng.choice(["", "", "", "^2", "^0.5"])
    return rng.choice([""] * 8 + (["-"] if simple else ["-", "+", "NOT "])) + rng.choice(choices) + boost


def typed_query(rng, *, simple, depth=1):
    """A text with the operators of simple_query_string, or of query_string."""
    joints = [" "] * 4 + ([" + ", " | ", "|", ' " ', ") "] if simple else [" AND ", " OR ", " - "])
    operands = [_operand(rng, simple=simple, depth=depth) for _ in range(rng.choice([1, 2, 3, 4]))]
    return operands[0] + "".join(rng.choice(joints) + operand for operand in operands[1:])


def random_queries(rng, count):
    texts = [text(rng, rng.choice([1, 1, 2, 2, 3, 5])) for _ in range(count - 3)]
    texts += [rng.choice(["the", "absent", "42", "Red Oak"]), "red sofa red", rng.choice(["the sofa", "the tv"])]

    def params(words):
        return {
            "colour": rng.choice(COLOURS),
            "colours": rng.sample(COLOURS, 2),
            "begun": words[: rng.choice([-2, -1, 99])] or words,
            "word": rng.choice(WORDS),
            "full": typed_query(rng, simple=False),
            "simple": typed_query(rng, simple=True),
            "vector": random_vector(rng),
        }

    return [Query(f"q{position}", words, params=params(words)) for position, words in enumerate(texts)]


class QueryMaker:
    def __init__(self, rng, definition, *, modules, combined):
        self.rng, self.modules, self.combined = rng, modules, combined
        self.with_positions = [name for name in TEXT_FIELDS if definition.field(name).has_positions]
        self.vectors = definition.fields["vector"].type if "vector" in definition.fields else None
        self._names = (f"n{number}" for number in itertools.count())

    def study_keys(self, *, mustache):
        """A study's `query`, `search_template` or `fields`."""
        rng = self.rng
        if rng.random() < 0.08:
            others = [] if self.combined else rng.sample(["colour", "title.raw"], rng.randint(0, 2))
            return {"fields": rng.sample(TEXT_FIELDS, rng.randint(1, 4)) + others}
        root = self.combined_fields() if self.combined else self.text_clause()
        for _ in range(rng.choice([0, 1, 1, 2])):
            root = self.around(root)
        if rng.random() < 0.05:
            root = {"function_score": {"query": root, "weight": 2, "min_score": self.number(1.5, 4)}}
        body = {"query": root} | self.maybe(0.1, post_filter=self.condition())
        body |= self.maybe(0.08, min_score=self.number(0.7, 2.5))
        if rng.random() < 0.2:
            body["rescore"] = [self.rescorer() for _ in range(rng.choice([1, 1, 2]))]
        else:
            body |= self.maybe(0.15, sort=rng.choice(_SORTS)) | self.maybe(0.15, collapse={"field": "series"})
        if self.vectors and rng.random() < 0.3:
            body |= self.with_vectors(root)
        if "{{query}}" not in json.dumps(body):
            body["query"] = {"bool": {"must": body["query"], "_name": "{{query}}"}}
        if mustache and rng.random() < 0.15:
            source = json.dumps(body, indent=1)
            for name in ("colours", "vector"):
                source = source.replace(f'"{{{{{name}}}}}"', f"{{{{#toJson}}}}{name}{{{{/toJson}}}}")
            return {
                "search_template": {"source": source.replace('"{{colour}}"', '"{{colour}}{{^colour}}x{{/colour}}"')}
            }
        return {"query": body}

    def with_vectors(self, root):
        options = {"k": self.rng.choice([3, 12]), "boost": self.number(2, 5)}
        options |= self.maybe(0.3, filter={"range": {"year": {"gte": 41}}})
        if self.vectors == "knn_vector":
            return {"query": {"bool": {"should": [root, {"knn": {"vector": options | {"vector": "{{vector}}"}}}]}}}
        knn = options | {"field": "vector", "query_vector": "{{vector}}", "num_candidates": 200}
        return {"knn": knn} if self.rng.random() < 0.5 else {"query": {"bool": {"should": [root, {"knn": knn}]}}}

    def rescorer(self):
        options = {"rescore_query": self.clause()}
        options |= self.maybe(0.5, score_mode=self.rng.choice(["total", "multiply", "avg", "max", "min"]))
        options |= self.maybe(0.5, query_weight=self.number(0.7, 2))
        options |= self.maybe(0.7, rescore_query_weight=self.number(0.5, 3))
        return {"query": options} | self.maybe(0.9, window_size=self.rng.choice([4, 15, 500]))

    def maybe(self, chance, **options):
        return options if self.rng.random() < chance else {}

    def number(self, *values):
        value = self.rng.choice(values)
        return f"{{{{{next(self._names)}={value}}}}}" if self.rng.random() < 0.6 else value

    def boost(self):
        return self.maybe(0.5, boost=self.number(0.5, 2, 3))

    def tie_breaker(self):
        return self.maybe(0.6, tie_breaker=self.number(0, 0.3, 1))

    def field(self):
        return self.rng.choice([*TEXT_FIELDS, "title", "body", "heading", UNTUNED])

    def weighted(self, names):
        return [f"{name}^{self.number(1.5, 2, 4)}" if self.rng.random() < 0.6 else name for name in names]

    def matching(self):
        return (
            {"query": "{{query}}"}
            | self.boost()
            | self.maybe(0.2, operator=self.rng.choice(["and", "AND", "or"]))
            | self.maybe(0.25, minimum_should_match=self.rng.choice(_MINIMUMS))
            | self.maybe(0.15, auto_generate_synonyms_phrase_query=False)
            | self.maybe(0.05, zero_terms_query="all")
        )

    def slop(self):
        return self.maybe(0.5, slop=self.rng.choice([1, 2, 10]))

    def combined_fields(self):
        fields = self.weighted(self.rng.sample(TEXT_FIELDS, self.rng.randint(1, 4)))
        return {"combined_fields": self.matching() | {"fields": fields}}

    def fuzziness(self):
        rng = self.rng
        return (
            {"fuzziness": rng.choice(["AUTO", "auto:2,4", 0, 1, "2"])}
            | self.maybe(0.3, prefix_length=1)
            | self.maybe(0.4, max_expansions=rng.choice([1, 3]))
        )

    def fuzzy_clause(self):
        rng = self.rng
        rewrite = rng.choice(["top_terms_3", "top_terms_boost_3", "constant_score", "scoring_boolean"])
        if rng.random() < 0.2:
            options = self.fuzziness() | self.maybe(0.3, transpositions=False) | self.maybe(0.2, rewrite=rewrite)
            return {"fuzzy": {self.field(): options | {"value": "{{word}}"} | self.boost()}}
        options = self.matching() | self.fuzziness() | self.maybe(0.3, fuzzy_transpositions=False)
        options |= self.maybe(0.15, fuzzy_rewrite=rewrite)
        if rng.random() < 0.5:
            return {"match": {self.field(): options}}
        fields = self.weighted(rng.sample([*TEXT_FIELDS, "colour"], 3))
        return {"multi_match": options | {"fields": fields, "type": rng.choice(["best_fields", "most_fields"])}}

    def prefix_clause(self):
        rng = self.rng
        if rng.random() < 0.1:
            return {"prefix": {self.field(): {"value": "ta", "rewrite": "top_terms_2"} | self.boost()}}
        if rng.random() < 0.15:
            field = rng.choice(self.with_positions)
            first, second = ({"span_term": {field: word}} for word in ("{{word}}", "red"))
            near = {"span_near": {"clauses": [first, second], "slop": 4, "in_order": False} | self.boost()}
            return rng.choice([near, first, {"span_first": {"match": first, "end": 2} | self.boost()}])
        if rng.random() < 0.5:
            kind, fields = "phrase_prefix", rng.sample(self.with_positions, 2)
            options = self.slop() | self.boost() | self.maybe(0.4, max_expansions=2)
        else:
            kind, fields = "bool_prefix", rng.sample(TEXT_FIELDS, 2)
            options = self.matching() | (self.fuzziness() if rng.random() < 0.3 else {})
            options.pop("zero_terms_query", None), options.pop("auto_generate_synonyms_phrase_query", None)
        options["query"] = "{{begun}}"
        if rng.random() < 0.5:
            return {f"match_{kind}": {fields[0]: options}}
        return {"multi_match": options | {"type": kind, "fields": self.weighted(fields)} | self.tie_breaker()}

    def query_string(self):
        rng = self.rng
        simple = rng.random() < 0.45
        names = rng.sample([*self.with_positions, "colour"], rng.randint(1, 3))
        options = (
            {"query": rng.choice(["{{query}}", *["{{simple}}" if simple else "{{full}}"] * 3]), "lenient": True}
            | self.maybe(0.9, fields=self.weighted(names))
            | self.maybe(0.35, default_operator="and")
            | self.maybe(0.25, minimum_should_match=rng.choice(_MINIMUMS))
            | self.maybe(0.2, fuzzy_prefix_length=1, fuzzy_max_expansions=2)
            | self.maybe(0.15, quote_field_suffix=".other")
            | self.maybe(0.15, analyze_wildcard=True)
            | self.boost()
        )
        if simple:
            return {"simple_query_string": options | self.maybe(0.2, flags="OR|AND|PREFIX|WHITESPACE")}
        options |= self.maybe(0.3, type=rng.choice(["most_fields", "cross_fields", "phrase"]))
        options |= self.maybe(0.2, phrase_slop=1) | self.maybe(0.15, rewrite="top_terms_boost_2")
        return {"query_string": options | self.maybe(0.3, tie_breaker=self.number(0.3, 0.6))}

    def nested_clause(self):
        rng = self.rng
        words = {"query": "{{query}}"} | self.boost()
        query = rng.choice(
            [
                {"match": {"reviews.words": self.matching()}},
                {"match": {"reviews.words": words | self.fuzziness()}},
                {"multi_match": self.matching() | {"fields": self.weighted(NESTED_FIELDS)} | self.tie_breaker()},
                {"multi_match": words | {"fields": self.weighted(NESTED_FIELDS), "type": "cross_fields"}},
                {"multi_match": words | {"fields": list(NESTED_FIELDS), "type": "phrase", "slop": 2, "lenient": True}},
                {"simple_query_string": words | {"fields": self.weighted(NESTED_FIELDS)}},
            ]
        )
        if rng.random() < 0.3:
            stars = {"range": {"reviews.stars": {"gte": 3}}}
            query = {"bool": {"must": query, rng.choice(["filter", "should", "must_not"]): stars}}
        mode = self.maybe(0.8, score_mode=rng.choice(["avg", "max", "sum", "min", "none"]))
        return {"nested": {"path": "reviews", "query": query} | mode | self.boost()}

    def text_clause(self):
        makers = [self.fuzzy_clause, self.prefix_clause, self.query_string, self.nested_clause]
        return self.rng.choice([*makers, *[self.plain_clause] * 3])()

    def plain_clause(self):
        rng = self.rng
        kind = rng.choice(
            ["match", "match", "match_phrase", "best_fields", "most_fields", *["cross_fields"] * 2, "phrase"]
        )
        analyzer = self.maybe(0.05, analyzer="stopped")
        if kind == "match":
            return {"match": {self.field(): "{{query}}" if rng.random() < 0.2 else self.matching() | analyzer}}
        if kind == "match_phrase":
            return {kind: {rng.choice(self.with_positions): {"query": "{{query}}"} | self.slop() | self.boost()}}
        options = {"type": kind} | self.tie_breaker() | analyzer
        if kind == "phrase":
            fields = self.weighted(rng.sample(self.with_positions, 2))
            return {"multi_match": options | {"query": "{{query}}", "fields": fields} | self.slop() | self.boost()}
        names = [self.field() for _ in range(rng.randint(1, 4))]
        if rng.random() < 0.3:
            names.append(rng.choice(["colour", "unmapped", "t*", "*.name", "*"]))
        return {"multi_match": options | self.matching() | self.maybe(0.93, fields=self.weighted(names))}

    def condition(self):
        return self.rng.choice(
            [
                {"term": {"colour": "{{colour}}"}},
                {"terms": {"colour": "{{colours}}"}},
                {"range": {"year": {"gte": self.rng.randint(39, 43)}}},
                {"exists": {"field": "popularity"}},
                {"match": {"body": "{{query}}"}},
                {"match": {"title": {"query": "{{query}}", "operator": "and"}}},
            ]
        )

    def other_clause(self):
        reviews = {"path": "reviews", "query": {"range": {"reviews.stars": {"gte": 2}}}}
        choices = [
            {"term": {"colour": {"value": "{{colour}}"} | self.boost()}},
            {"term": {self.field(): {"value": "red"} | self.boost()}},
            {"match": {"title.raw": {"query": "{{query}}"} | self.boost()}},
            {"terms": {"colour": "{{colours}}"} | self.boost()},
            {"range": {"year": {"lt": 42} | self.boost()}},
            {"prefix": {"title": {"value": "ta"} | self.boost()}},
            {"constant_score": {"filter": self.condition()} | self.boost()},
            {"nested": reviews | {"score_mode": self.rng.choice(["avg", "max", "sum"])} | self.boost()},
            {"match_all": self.boost()},
            *([{"rank_feature": {"field": "rank", "saturation": {"pivot": 8}} | self.boost()}] * self.modules),
        ]
        return self.rng.choice(choices)

    def clause(self):
        chance = self.rng.random()
        return (
            self.around(self.text_clause())
            if chance < 0.1
            else self.text_clause()
            if chance < 0.6
            else self.other_clause()
        )

    def some(self, make, most):
        return [make() for _ in range(self.rng.randint(0, most))]

    def around(self, inner):
        rng = self.rng
        kind = rng.choice(
            ["bool", "bool", "bool", "dis_max", "function_score", "function_score", "boosting"]
            + ["script_score"] * self.modules
        )
        if kind == "bool":
            options = {"should": self.some(self.clause, 3)} | self.maybe(0.2, must=[self.clause()])
            options.setdefault(rng.choice(["must", "should"]), []).append(inner)
            options |= self.maybe(0.4, filter=self.condition()) | self.maybe(0.2, must_not=[self.condition()])
            options |= self.maybe(0.25, minimum_should_match=rng.choice(_MINIMUMS))
        elif kind == "dis_max":
            options = {"queries": [inner, *self.some(self.clause, 2)]} | self.tie_breaker()
        elif kind == "script_score":
            options = {"query": inner, "script": {"source": rng.choice(_SCRIPTS)}}
        elif kind == "boosting":
            options = {"positive": inner, "negative": self.condition(), "negative_boost": self.number(0.2, 0.5)}
        else:
            functions = [self.function() for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
            inline = len(functions) == 1 and "filter" not in functions[0]
            options = {"query": inner} | (functions[0] if inline else {"functions": functions})
            options |= self.maybe(0.8, score_mode=rng.choice(["multiply", "sum", "avg", "first", "max", "min"]))
            options |= self.maybe(0.8, boost_mode=rng.choice(["multiply", "replace", "sum", "avg", "max", "min"]))
            options |= self.maybe(0.15, max_boost=self.number(0.8, 3))
        return {kind: options | self.boost()}

    def function(self):
        value = {"field": "popularity", "missing": 1, "modifier": self.rng.choice(_MODIFIERS)}
        choices = [
            {"field_value_factor": value | self.maybe(0.7, factor=self.number(0.5, 2))},
            {"field_value_factor": value | {"modifier": "reciprocal"}},
            {"gauss": {"year": {"origin": 44, "scale": 4}}},
            {"weight": self.number(0.5, 2)},
            *([{"script_score": {"script": {"source": self.rng.choice(_SCRIPTS)}}}] * self.modules),
        ]
        options = self.maybe(0.5, weight=self.number(0.5, 2)) | self.maybe(0.5, filter=self.condition())
        return self.rng.choice(choices) | options
