"""Where grades come from. Grades with no origin are taken to be people's."""

import re
from collections.abc import Iterable

MODEL_LABELLED = "model-labelled"
_MODEL = re.compile("model[- ]labell?ed", re.IGNORECASE)

Pair = tuple[str, str]  # A query's id and a document's.


def is_model(origin: str | None) -> bool:
    """Whether a model gave this one grade. A mark for a mixed file, as in `partly model-labelled`, does not say so."""
    return origin is not None and bool(_MODEL.match(origin))


def mentions_model(origin: str | None) -> bool:
    """Whether a model gave any of the grades that this phrase describes."""
    return origin is not None and bool(_MODEL.search(origin))


def describe_origins(origins: Iterable[str | None]) -> str | None:
    """One phrase for the origins of many grades."""
    distinct = list(dict.fromkeys(origins))
    named = [part for origin in filter(None, distinct) for part in origin.removeprefix("partly ").split(" and ")]
    partly = any(origin is None or origin.startswith("partly ") for origin in distinct)
    return "partly " * partly + " and ".join(dict.fromkeys(named)) if named else None
