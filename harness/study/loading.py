"""From a file or a mapping to a checked study."""

import os
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from harness.study.schema import Study
from harness.util.documents import read_document
from harness.util.errors import StudyError, near_miss

StudyLike = Study | Mapping[str, Any] | str | os.PathLike[str]


def load_study(study: StudyLike, **overrides: Any) -> Study:
    """Read a study. `overrides` other than None replace its keys; those of `search` may be given directly."""
    base, location = Path.cwd(), "The study"
    if isinstance(study, Study):
        given = {key: getattr(study, key) for key in study.model_fields_set - {"search"}}
        given |= {"search": study.search.model_dump(), "analyzer": study.analyzer}
        given = {key: _unpacked(value) for key, value in given.items()}
    elif isinstance(study, Mapping):
        given = dict(study)
    else:
        path = Path(study)
        base, location, given = path.absolute().parent, str(path), read_document(path)
        if not isinstance(given, dict):
            raise StudyError(f"{path} is not a study: it should hold keys such as name, corpus, judgments and fields.")
        given.setdefault("name", path.stem)
    for key, value in overrides.items():
        search = given.get("search") or {}
        if value is not None and key in ("method", "trials", "timeout") and isinstance(search, Mapping):
            given["search"] = {**search, key: value}
        elif value is not None:
            given[key] = value
    try:
        return Study.model_validate(given, context={"base": base})
    except ValidationError as error:
        problems = list(dict.fromkeys(map(_sentence, _first_for_each_key(error))))
        raise StudyError(f"{location}: " + "\n  ".join(problems[:10])) from None
    except StudyError as error:
        raise StudyError(f"{location}: {error}") from None


def with_exploring(study: Study, explore: bool | None) -> Study:
    """The study with exploring turned on or off, if that is asked. Its own `explore` section is kept where it is on."""
    return study if explore in (None, study.explore is not None) else load_study(study, explore=explore)


def _unpacked(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {key: _unpacked(getattr(value, key)) for key in value.model_fields_set}
    return [_unpacked(item) for item in value] if isinstance(value, list) else value


def _first_for_each_key(error: ValidationError) -> list[Any]:
    """A union complains once for each of its members. Unknown keys come first, as they often explain the rest."""
    found: dict[str, Any] = {}
    for problem in sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden"):
        found.setdefault(_key(problem["loc"]), problem)
    return list(found.values())


def _key(location: tuple[int | str, ...]) -> str:
    members = ("bool", "float", "str", "constrained-int", "constrained-float")
    return ".".join(str(part) for part in location if "[" not in str(part) and part not in members)


def _sentence(problem: Mapping[str, Any]) -> str:
    key, kind = _key(problem["loc"]), problem["type"]
    if kind == "extra_forbidden":
        name = str(problem["loc"][-1])
        if len(problem["loc"]) == 1 and (home := _section_with(name)):
            return f"'{name}' belongs under `{home}`."
        return f"unknown key '{key}'. {near_miss(name, _keys_at(problem['loc'][:-1]))}"
    if kind == "missing":
        return f"the key '{key}' is missing."
    if kind == "literal_error":
        choices = [choice.strip("' ") for choice in problem["ctx"]["expected"].replace(" or ", ", ").split(",")]
        return f"{key}: '{problem['input']}' is not known. {near_miss(str(problem['input']), choices)}"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should be", "must be").rstrip(".")
    return f"{key}: {message}." if key else f"{message}."


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    model: type[BaseModel] = Study
    for part in location:
        if part in model.model_fields:
            model = next(_models_in(model.model_fields[str(part)].annotation), model)
    return list(model.model_fields)


def _section_with(name: str) -> str | None:
    if name in ("k1", "b", "boost", "boosts", "tie_breaker", "delta"):
        return "parameters"
    return next((section for section in ("search", "split", "guardrails") if name in _keys_at((section,))), None)
