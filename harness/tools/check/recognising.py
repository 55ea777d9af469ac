"""Telling a study file from a judgments file. Either may be JSON."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from harness.data.judgments.exports import recognise_export
from harness.data.records import is_json
from harness.data.sources import DATASET_PREFIX, JudgmentsSource, QueriesSource
from harness.data.streams import binary_kind, text_head
from harness.study.loading import load_study
from harness.study.schema import Study
from harness.util.documents import read_document
from harness.util.errors import StudyError

_KEYS = ("corpus", "index", "fields", "judgments")
_YAML_KEY = re.compile(rf"""(?:^|[{{,])[ \t]*["']?({"|".join(_KEYS)})["']?[ \t]*:(?:\s|$)""", re.MULTILINE)
_JSON_KEY = re.compile(rf'"({"|".join(_KEYS)})"\s*:')


class Given(NamedTuple):
    study: Study | None
    judgments: JudgmentsSource | None
    queries: QueriesSource | None


def study_or_judgments(source: Any, queries: Any = None, options: Mapping[str, Any] | None = None) -> Given:
    """`source` is a study, or what a study's `judgments` takes. `options` say how to read bare judgments."""
    options = {name: value for name, value in (options or {}).items() if value}
    is_file, is_mapping = _is_path(source), isinstance(source, Mapping)
    if isinstance(source, Study) or (is_mapping and source.keys() & _KEYS) or (is_file and is_study(Path(source))):
        if options:
            raise StudyError(f"--{min(options)} is for a judgments file. A study gives it under `judgments`.")
        study = load_study(source, queries=Path(queries).absolute() if _is_path(queries) else queries)
        return Given(study, study.judgments, study.queries)
    judgments = {**(source if is_mapping else {"path": source}), **options} if options else source
    # A stand-in study, so that a wrong option gets the same message as in a study file.
    keys = {"name": "judgments", "index": "none", "fields": ["none"], "judgments": judgments, "queries": queries}
    try:
        study = load_study(keys)
    except StudyError as error:
        raise StudyError(re.sub(r"^The study: (?:judgments\.)?", "", str(error))) from None
    return Given(None, study.judgments, study.queries)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and not str(value).startswith(DATASET_PREFIX)


def is_study(path: Path) -> bool:
    """True of a damaged study too, so that the error speaks of a study."""
    if not path.is_file():
        return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()
    if binary_kind(path):
        return False
    head = text_head(path, None)
    if not is_json(path, None):
        return len(set(_YAML_KEY.findall(head))) > 1 or path.suffix.lower() in (".yaml", ".yml")
    keys = set(_JSON_KEY.findall(head))
    if not keys:
        return False
    try:
        document = read_document(path)
    except StudyError:
        return len(keys) > 1 and "judgments" in keys and not re.search(r'"(?:rating|grade)"\s*:', head)
    if not isinstance(document, dict) or recognise_export(document):
        return False
    return bool(document.keys() & _KEYS) and not any(map(_holds_rows, document.values()))


def _holds_rows(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and not first.keys() & {"path", "dataset", "train", "validation", "dev", "test"}
