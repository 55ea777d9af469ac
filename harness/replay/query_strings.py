"""Trees for query_string and simple_query_string.

Only the operators are read here. Words and quotes become a multi_match, and the engine is handed back each fuzzy word,
wildcard and range as it was typed.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.ranking.config import RankingConfig
from harness.ranking.definition import is_true
from harness.replay import tree
from harness.replay.text_clauses import BLENDED_REWRITE, Options, TextClauses, minimum_should_match
from harness.replay.tree import NO_TERMS, Leaf, Node, Tree, Weight
from harness.util.errors import NotReplayableError

_FOR_TERMS = {"analyzer", "analyze_wildcard", "fuzzy_max_expansions", "fuzzy_prefix_length", "fuzzy_transpositions"}
_SHARED = _FOR_TERMS | {"query", "fields", "default_operator", "minimum_should_match", "quote_field_suffix"}
_SHARED |= {"auto_generate_synonyms_phrase_query", "lenient", "boost", "_name"}
_FOR_FULL_TERMS = {"fuzziness", "rewrite", "allow_leading_wildcard", "max_determinized_states", "time_zone"}
SIMPLE_OPTIONS = _SHARED | {"flags"}
FULL_OPTIONS = (
    _SHARED | _FOR_FULL_TERMS | {"default_field", "type", "tie_breaker", "phrase_slop", "quote_analyzer", "escape"}
)
_MAX_DEPTH = 50

Clauses = list[tuple[int, Tree]]


class _QueryString:
    """What both syntaxes make of a run of words, a quote, or a word that stands for many terms."""

    kind: str
    default_type: str

    def __init__(self, config: RankingConfig, text: TextClauses, options: Options, weight: Weight) -> None:
        self._config, self._text, self._options, self._weight = config, text, options, weight
        if not isinstance(options["query"], str | int | float):
            raise NotReplayableError(f"a tunable number in the text of {tree.shown({self.kind: options})}")
        self._requires = options.get("default_operator", "or").lower() == "and"
        self._type = options.get("type", self.default_type)
        self._tie_breaker = options.get("tie_breaker", int(self._type in ("most_fields", "bool_prefix")))

    def _fields(self, named: str | None) -> Mapping[str, Weight]:
        if named and "*" not in named and named not in self._text.lists.known:
            if named.startswith("_") or named.partition(".")[0] in self._text.lists.known:
                raise NotReplayableError(f"the field {named} in a query string")
            return {}
        return self._text.lists.resolve(named or self._options.get("fields") or self._options.get("default_field"))

    def _words(self, words: str, named: str | None = None) -> Tree:
        return self._multi_match(
            self._fields(named), query=words, type=self._type, slop=self._options.get("phrase_slop", 0)
        )

    def _quote(self, words: str, slop: int, named: str | None = None) -> Tree:
        suffix, known = self._options.get("quote_field_suffix", ""), self._text.lists.known
        fields: dict[str, Weight] = {}
        for name, boost in self._fields(named).items():
            quoted = name + suffix if name + suffix in known else name
            fields[quoted] = fields.get(quoted, tree.ONE).by(boost)
        analyzer = {"analyzer": self._options["quote_analyzer"]} if "quote_analyzer" in self._options else {}
        tie_breaker = self._tie_breaker if self.kind == "query_string" else 0
        return self._multi_match(fields, query=words, type="phrase", slop=slop, tie_breaker=tie_breaker, **analyzer)

    def _multi_match(self, fields: Mapping[str, Weight], **given: Any) -> Tree:
        options = {
            key: self._options[key]
            for key in self._options.keys() & {"analyzer", "auto_generate_synonyms_phrase_query"}
        }
        options |= {"operator": "and" if self._requires else "or", "tie_breaker": self._tie_breaker} | given
        if (
            len(fields) == 1
            and not self._text.scorer(name := next(iter(fields)))
            and self._text.count_terms(name, options) > 1
        ):
            raise NotReplayableError(f"a query string that searches only {name}, which BM25 does not score as text")
        return self._text.multi_match(options, self._weight, fields) if fields else tree.NOTHING

    def _many_terms(self, typed: str, rewrite: str | None, named: str | None = None, *, prefix: str = "") -> Tree:
        """`prefix` is the text before a closing `*`."""
        kept = {
            key: self._options[key] for key in sorted(self._options.keys() & (_FOR_TERMS | _FOR_FULL_TERMS | {"flags"}))
        }
        parts = []
        for name, boost in self._fields(named).items():
            if prefix and is_true(self._options.get("analyze_wildcard")):
                terms = self._text.count_terms(name, kept | {"query": prefix})
                if terms > 1:
                    raise NotReplayableError(f"analyze_wildcard on '{typed}', which has several terms")
                if not terms:
                    continue
            clause = {
                self.kind: kept | {"query": typed, "fields": [self._text.lists.field(name).name], "lenient": True}
            }
            elsewhere = self._text.is_elsewhere(name)
            parts.append(
                tree.NOTHING if elsewhere else self._text.expanded(name, clause, self._weight.by(boost), rewrite)
            )
        if not parts:
            return NO_TERMS if self._fields(named) else tree.NOTHING
        return tree.best_of(parts, tree.ONE.times(self._tie_breaker))

    def _bool(self, clauses: Clauses) -> Node:
        if all(role == tree.PROHIBITED for role, _ in clauses):
            clauses = [*clauses, (tree.FILTER, tree.everything())]
        children = [(role, tree.lowering(part) if role == tree.PROHIBITED else part) for role, part in clauses]
        needs_one = all(role in (tree.OPTIONAL, tree.PROHIBITED) for role, _ in clauses)
        return Node(tree.SUM, children, int(needs_one), bool_weight=self._weight)

    def _with_minimum(self, root: Node) -> Node:
        optional = sum(role == tree.OPTIONAL for role, _ in root.children)
        return root._replace(minimum=max(root.minimum, minimum_should_match(self._options, optional)))


class _Token(NamedTuple):
    kind: str
    text: str


_START = r"""(?:[^ \t\n\r\u3000+\-!():^\[\]"{}~*?\\/]|\\.)"""
_INSIDE = rf"(?:{_START}|[+-])"
# The longest match wins, and among equals the first.
_TOKENS = {
    "space": r"[ \t\n\r\u3000]+",
    "AND": r"AND|&&",
    "OR": r"OR|\|\|",
    "NOT": r"NOT|!",
    "sign": r"[+-]",
    "lone_sign": r"[+!-][ \t\n\r\u3000]",
    "(": r"\(",
    ")": r"\)",
    ":": ":",
    "*": r"\*",
    "boost": r"\^\d+(?:\.\d+)?",
    "quote": r'"(?:[^"\\]|\\.)*"',
    "word": rf"{_START}{_INSIDE}*",
    "~": rf"~{_INSIDE}*",
    "prefix": rf"{_START}{_INSIDE}*\*",
    "wildcard": rf"(?:{_START}|[*?])(?:{_INSIDE}|[*?])*",
    "regexp": r"/(?:\\/|[^/])*/",
    "range": r"[\[{][^\]}]*[\]}]",
}
_PATTERNS = {kind: re.compile(pattern, re.DOTALL) for kind, pattern in _TOKENS.items()}
_END = _Token("end", "")


def _unescaped(text: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", lambda m: m[2] or chr(int(m[1], 16)), text, flags=re.DOTALL)


def _boosted(part: Tree, boost: _Token | None) -> Tree:
    if boost is None or part is NO_TERMS:
        return part
    factor = float(boost.text[1:])
    return tree.with_leaves(part, lambda leaf: leaf._replace(weight=leaf.weight.times(factor)))


class FullQueryString(_QueryString):
    """Lucene's classic syntax."""

    kind, default_type = "query_string", "best_fields"

    def plan(self) -> Tree:
        self._source = str(self._options["query"])
        if is_true(self._options.get("escape")):
            self._source = re.sub(r'[\\+\-!():^\[\]"{}~*?|&/]', r"\\\g<0>", self._source)
        self._tokens = self._read_tokens()[::-1]
        root = self._sequence(None, 0) if self._tokens else NO_TERMS
        self._expect("end")
        return self._with_minimum(root) if isinstance(root, Node) and root.bool_weight else root

    def _read_tokens(self) -> list[_Token]:
        tokens, position = [], 0
        while position < len(self._source):
            found = (_Token(kind, m[0]) for kind, p in _PATTERNS.items() if (m := p.match(self._source, position)))
            if (token := max(found, key=lambda candidate: len(candidate.text), default=None)) is None:
                raise self._unreadable()
            position += len(token.text)
            tokens += [token] * (token.kind != "space")
        return tokens

    def _unreadable(self) -> NotReplayableError:
        return NotReplayableError(f"the syntax of the query string {tree.shown(self._source)}")

    def _ahead(self, distance: int = 0) -> str:
        return self._tokens[-1 - distance].kind if distance < len(self._tokens) else _END.kind

    def _take(self, *kinds: str) -> _Token | None:
        return (self._tokens.pop() if self._tokens else _END) if self._ahead() in kinds else None

    def _expect(self, *kinds: str) -> _Token:
        if (token := self._take(*kinds)) is None:
            raise self._unreadable()
        return token

    def _is_free_word(self, distance: int) -> bool:
        return self._ahead(distance) == "word" and self._ahead(distance + 1) not in (
            ":",
            "*",
            "~",
            "boost",
            "AND",
            "OR",
        )

    def _sequence(self, named: str | None, depth: int) -> Tree:
        if depth > _MAX_DEPTH:
            raise self._unreadable()
        usual = tree.REQUIRED if self._requires else tree.OPTIONAL
        clauses: Clauses = []
        first: Tree | None = None  # It stands alone if nothing else is left.
        while first is None or self._ahead() not in (")", "end"):
            sign = None
            if self._ahead() == "word" and self._is_free_word(1):
                # Words with no operator between them are analysed together.
                words = [self._tokens.pop().text]
                while self._is_free_word(0):
                    words.append(self._tokens.pop().text)
                part = self._words(_unescaped(" ".join(words)), named)
                if isinstance(part, Node) and part.bool_weight == self._weight:
                    clauses += [(usual, child) for _, child in part.children]
                elif part is not NO_TERMS:
                    clauses.append((usual, part))
            else:
                joint = self._take("AND", "OR") if first is not None else None
                sign = self._take("sign", "NOT")
                part = self._operand(named, depth)
                self._add(clauses, joint and joint.kind, sign and sign.text, part)
            if first is None:
                first = NO_TERMS if sign else part
        if len(clauses) == 1 and first is not NO_TERMS:
            return first
        return self._bool(clauses) if clauses else NO_TERMS

    def _add(self, clauses: Clauses, joint: str | None, sign: str | None, part: Tree) -> None:
        """AND and OR have no precedence. Each only changes what its two neighbours are to the whole."""
        if clauses and clauses[-1][0] != tree.PROHIBITED and (joint == "AND" or (joint and self._requires)):
            clauses[-1] = (tree.REQUIRED if joint == "AND" else tree.OPTIONAL, clauses[-1][1])
        required = joint != "OR" if self._requires else joint == "AND" or sign == "+"
        role = tree.PROHIBITED if sign and sign != "+" else tree.REQUIRED if required else tree.OPTIONAL
        if part is not NO_TERMS:
            clauses.append((role, part))

    def _operand(self, named: str | None, depth: int) -> Tree:
        if self._ahead() in ("word", "*") and self._ahead(1) == ":":
            named = _unescaped(self._tokens.pop().text)
            self._tokens.pop()
        if self._take("("):
            group = self._sequence(named, depth + 1)
            self._expect(")")
            return _boosted(group, self._take("boost"))
        token = self._expect("word", "lone_sign", "quote", "*", "prefix", "wildcard", "regexp", "range")
        boost = self._take("boost")
        tilde = self._take("~")
        return _boosted(self._term(token, tilde.text if tilde else "", named), boost or self._take("boost"))

    def _term(self, token: _Token, tilde: str, named: str | None) -> Tree:
        kind, text = token
        if named == "_exists_":
            return tree.matches({"exists": {"field": _unescaped(text.strip('"'))}}, self._weight)
        if kind == "quote":
            slop = re.fullmatch(r"~(\d+)(\.\d+)?", tilde)
            return self._quote(
                _unescaped(text[1:-1]), int(slop[1]) if slop else self._options.get("phrase_slop", 0), named
            )
        if kind == "lone_sign":
            kind, text = "word", f"\\{text[0]}"
        if kind == "word" and tilde:
            return self._many_terms(text + tilde, BLENDED_REWRITE, named)
        if kind == "word" and named and len(text) > 1 and text[0] in "<>":
            return self._range(text, named)
        if kind == "word":
            return self._words(_unescaped(text), named)
        if kind == "*" and self._searches_all(named):
            return tree.everything(self._weight)
        rewrite = None if kind in ("*", "range") else self._options.get("rewrite")
        return self._many_terms(text, rewrite, named, prefix=_unescaped(text[:-1]) if kind == "prefix" else "")

    def _range(self, text: str, named: str) -> Leaf:
        return tree.captured({self.kind: {"query": text, "default_field": named, "lenient": True}}, self._weight)

    def _searches_all(self, named: str | None) -> bool:
        default = self._config.definition.settings.get("index.query.default_field", "*")
        return (named or self._options.get("fields") or self._options.get("default_field") or default) in ("*", ["*"])


_FLAGS = {"AND": 1, "NOT": 2, "OR": 4, "PREFIX": 8, "PHRASE": 16, "PRECEDENCE": 32, "ESCAPE": 64, "WHITESPACE": 128}
_FLAGS |= {"FUZZY": 256, "NEAR": 512, "SLOP": 512, "ALL": -1, "NONE": 0}
_WORD_ENDS = {"PHRASE": '"', "OR": "|", "AND": "+", "PRECEDENCE": "()", "WHITESPACE": " \t\n\r"}


class SimpleQueryString(_QueryString):
    """Lucene's simple syntax, which passes over whatever it cannot read."""

    kind, default_type = "simple_query_string", "most_fields"

    def plan(self) -> Tree:
        flags = 0
        for name in str(self._options.get("flags", "ALL")).upper().split("|"):
            flags |= _FLAGS[name.strip()] if name.strip() in _FLAGS else int(name)
        self._flags = {name for name, bit in _FLAGS.items() if bit > 0 and flags & bit}
        self._word_ends = "".join(ends for name, ends in _WORD_ENDS.items() if name in self._flags)
        text = str(self._options["query"])
        if text.strip() == "*":
            return tree.everything(self._weight)
        root = self._sequence(text, 0)
        return self._with_minimum(root) if isinstance(root, Node) and root.bool_weight == self._weight else root

    def _sequence(self, text: str, depth: int) -> Tree:
        """Operators apply from left to right: a change of operator brackets all that came before."""
        if depth > _MAX_DEPTH:
            raise NotReplayableError(f"the brackets of the query string {tree.shown(text)}")
        clauses: Clauses = []
        role = asked = None
        position = negations = 0
        while position < len(text):
            character = text[position]
            part: Tree = NO_TERMS
            if character == "-" and "NOT" in self._flags:
                position, negations = position + 1, negations + 1
                continue
            if character not in self._word_ends:
                part, position = self._word(text, position)
            elif character in '("' and (end := self._closing(text, position)):
                inner, position = text[position + 1 : end], end + 1
                slop = 0
                if character == '"' and text[position : position + 1] == "~" and "NEAR" in self._flags:
                    # The engine skips the character that ends a slop.
                    slop, position = self._distance(text, position) if position + 1 < len(text) else (0, position)
                    position += 1
                elif not inner:
                    asked = None
                if inner:
                    part = (
                        self._sequence(inner, depth + 1) if character == "(" else self._quote(self._plain(inner), slop)
                    )
            else:
                if character in "+|" and asked is None and clauses:
                    asked = tree.REQUIRED if character == "+" else tree.OPTIONAL
                position += 1
            if part is not NO_TERMS:
                if negations % 2:
                    part = self._bool([(tree.PROHIBITED, part), (tree.OPTIONAL, tree.everything(self._weight))])
                joint = asked if asked is not None else tree.REQUIRED if self._requires else tree.OPTIONAL
                if clauses and joint != role:
                    clauses, role = [(joint, self._bool(clauses) if len(clauses) > 1 else clauses[0][1])], joint
                clauses.append((joint, part))
                asked = None
            negations = 0
        return self._bool(clauses) if len(clauses) > 1 else clauses[0][1] if clauses else NO_TERMS

    def _closing(self, text: str, start: int) -> int | None:
        """Where the bracket or quote that opens at `start` closes."""
        closer, unclosed, position = ")" if text[start] == "(" else '"', 1, start + 1
        while position < len(text):
            unclosed += -1 if text[position] == closer else text[position] == text[start]
            if not unclosed:
                return position
            position += 2 if text[position] == "\\" and "ESCAPE" in self._flags else 1
        return None

    def _word(self, text: str, start: int) -> tuple[Tree, int]:
        position, is_prefix = start, False
        while position < len(text) and text[position] not in self._word_ends:
            if text[position] == "~" and position > start and "FUZZY" in self._flags:
                edits, end = self._distance(text, position)
                if edits:
                    return self._many_terms(text[start:end], BLENDED_REWRITE), end
                return self._words(self._plain(text[start:position])), end
            is_prefix = text[position] == "*" and position > start and "PREFIX" in self._flags
            position += 2 if text[position] == "\\" and "ESCAPE" in self._flags else 1
        word = self._plain(text[start:position])
        if is_prefix:
            return self._many_terms(text[start:position], None, prefix=word[:-1]), position
        return self._words(word) if word else NO_TERMS, position

    def _distance(self, text: str, tilde: int) -> tuple[int, int]:
        """The number after a `~`, and where it ends."""
        end = next((at for at in range(tilde + 1, len(text)) if text[at] in self._word_ends), len(text))
        typed = text[tilde + 1 : end]
        return int(typed) if typed.isdecimal() else 0 if typed else 2, end

    def _plain(self, text: str) -> str:
        return re.sub(r"\\(.?)", r"\1", text, flags=re.DOTALL) if "ESCAPE" in self._flags else text
