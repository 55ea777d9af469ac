"""One term's score from bare numbers, by the textbook and as the engines have it."""

import math
from dataclasses import dataclass

from harness.ranking.lengths import stored_length
from harness.ranking.models import MODELS, Bm25
from harness.ranking.parameters import check_limits
from harness.tools.explain.shares import factors
from harness.util.errors import StudyError, near_miss

_LARGEST = 1e12
_LONGEST = 2**31 - 1


@dataclass(frozen=True)
class TermScore:
    """`score` is the textbook's: `boost` times `idf` times `saturation`."""

    model: str
    score: float
    boost: float
    idf: float
    saturation: float
    inputs: dict[str, float]
    length: float | None
    stored_length: int | None
    engines: dict[str, float]  # What each kind of engine scores.
    notes: list[str]


def explain_numbers(
    *,
    tf: float,
    dl: float | None = None,
    avgdl: float | None = None,
    df: float | None = None,
    docs: float | None = None,
    idf: float | None = None,
    k1: float = 1.2,
    b: float = 0.75,
    boost: float = 1.0,
    delta: float = 1.0,
    model: str = "bm25",
) -> TermScore:
    """Give `idf`, or `df` and `docs`. Without `dl` and `avgdl` the document is of average length."""
    name = model.lower().replace("-", "").replace("+", "plus")
    if name not in MODELS:
        raise StudyError(f"There is no model '{model}'. {near_miss(model, MODELS)}")
    given = {"tf": tf, "dl": dl, "avgdl": avgdl, "df": df, "docs": docs, "idf": idf}
    tunable = {"k1": k1, "b": b, "delta": delta, "boost": boost}
    _check(given | tunable, name)
    for kind, value in tunable.items():
        check_limits(kind, kind, value, value)
    textbook = MODELS[name](k1_factor=True)
    inputs = {kind: tunable[kind] for kind in (*textbook.per_field, *textbook.shared)}
    stored = None if dl is None else int(stored_length(max(round(dl), 1)))

    def score(scorer: Bm25, length: float | None) -> tuple[float, float, float]:
        lengths = (length or 1, avgdl if length and avgdl else length or 1)
        rarity, saturation = factors(scorer, inputs, tf or 1, *lengths, [df or 0], docs or 1)
        rarity, saturation = rarity if idf is None else idf, saturation if tf else 0.0
        return boost * rarity * saturation, rarity, saturation

    total, rarity, saturation = score(textbook, dl)
    engines = {
        "Elasticsearch, OpenSearch 2": score(textbook, stored)[0],
        "OpenSearch 3": score(MODELS[name](k1_factor=False), stored)[0],
    }
    notes = [length_note(dl, stored)] if dl and stored and stored != dl and (b or name == "tfidf") else []
    if not textbook.scripted:
        notes.append(
            f"OpenSearch 3 leaves out the textbook's factor 1 + k1 (here {1 + k1:g}). "
            "That changes no order while every field has the same k1 and nothing else is added."
        )
    return TermScore(name, total, boost, rarity, saturation, inputs, dl, stored, engines, notes)


def length_note(real: float, stored: float) -> str:
    return (
        f"The engine keeps a field's length in one byte, so a length of {real:g} is stored as {stored:g}. "
        "The average length is not rounded."
    )


def _check(given: dict[str, float | None], model: str) -> None:
    for name, value in given.items():
        most = _LONGEST if name == "dl" else _LARGEST
        if value is not None and not (math.isfinite(value) and 0 <= value <= most):
            raise StudyError(f"--{name} must be a number from 0 to {most:,.0f}, not {value:g}.")
        if value == 0 and name in ("dl", "avgdl", "docs"):
            raise StudyError(f"--{name} must be above 0.")
    df, docs = given["df"], given["docs"]
    if given["idf"] is None and (df is None or docs is None):
        raise StudyError("Give --df and --docs, or else --idf.")
    if df is not None and docs is not None and df > docs:
        raise StudyError(f"--df ({df:g}) cannot be more than --docs ({docs:g}).")
    if model == "tfidf" and given["dl"] is None:
        raise StudyError("TF-IDF needs --dl.")
    if model != "tfidf" and given["b"] and (given["dl"] is None) != (given["avgdl"] is None):
        raise StudyError("Give both --dl and --avgdl, or neither for a document of average length.")
