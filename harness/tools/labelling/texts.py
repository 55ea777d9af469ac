"""The text of pooled documents, as a person or a model is to read it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.cluster.coverage import find_documents
from harness.data.cells import some
from harness.data.corpus import read_corpus
from harness.data.splits.text import UNSPACED_RUN, pieces
from harness.ranking.field_values import TITLE_NAMES, document_key, excerpt, key_path, source_paths
from harness.study.corpus_index import corpus_definition
from harness.tools.labelling.pool import Pool
from harness.util.errors import InputError
from harness.util.progress import step

TEXT_LENGTH = 2000
_LONGEST_READ = 100_000
_OPENING = 400
_PASSAGE = 1200
_SHORTEST_REPEAT = 20

Texts = dict[str, dict[str, str]]  # By document and path.


def fetch_texts(pool: Pool, keys: Collection[str], extra: Sequence[str]) -> tuple[Texts, list[str]]:
    """The searched fields and the `extra` ones, and notes. A corpus is read from its file, with no cluster."""
    if not keys:
        return {}, []
    study, names = pool.study, [*extra, *pool.scored_fields]
    if study.corpus:
        definition = corpus_definition(study)
        paths, id_path = source_paths(definition, names), key_path(study.id_field, definition)
        sources: dict[str, Any] = {}
        with step("Reading the corpus"):
            for doc_id, document in read_corpus(study.corpus):
                if (key := document_key(id_path, doc_id, document)) in keys:
                    sources.setdefault(key, document)
    else:
        with pool.connect() as workspace, step("Fetching the documents"):
            provider = workspace.provider
            paths = source_paths(provider.definition, names)
            hits = find_documents(provider.target(), provider.definition, keys, paths)
        sources = {key: hit.get("_source", {}) for key, hit in hits.items()}
    if not sources:
        raise InputError(f"None of the hits ({some(sorted(keys))}) is among the documents any more.")
    texts = {key: {path: excerpt(source, path, _LONGEST_READ) for path in paths} for key, source in sources.items()}
    notes = []
    if gone := sorted(set(keys) - texts.keys()):
        notes.append(f"Left out {len(gone):,} documents that cannot be found any more: {some(gone)}.")
    if empty := [name for name in extra if not any(text.get(name) for text in texts.values())]:
        notes.append(f"None of the documents has {some(empty)}.")
    return texts, notes


def for_model(text: Mapping[str, str], query: str) -> dict[str, str]:
    """The title, then the other fields from short to long, so that a model's limit cuts only the longest."""

    def order(path: str) -> tuple[int, int]:
        name = path.rpartition(".")[2].lower()
        return TITLE_NAMES.index(name) if name in TITLE_NAMES else len(TITLE_NAMES), len(text[path])

    fields: dict[str, str] = {}
    for path in sorted(text, key=order):
        value, title = text[path], next(iter(fields.values()), "")
        if len(title) >= _SHORTEST_REPEAT:
            value = value.removeprefix(f"{title} ")
        if value and value not in fields.values():
            fields[path] = _abridged(value, query)
    return fields


def _abridged(text: str, query: str) -> str:
    """Of a long text, the opening and the later passage that has most of the query's words."""
    if len(text) <= TEXT_LENGTH:
        return text
    wanted = _words(query)
    starts = range(_OPENING, len(text) - _PASSAGE // 2, _PASSAGE // 2)
    best = max(starts, key=lambda start: sum(map(len, wanted & _words(text[start : start + _PASSAGE]))))
    return text[:_OPENING] + " … " * (best > _OPENING) + text[best : best + _PASSAGE]


def _words(text: str) -> set[str]:
    """In scripts without spaces, each pair of characters counts as a word."""
    unspaced = {run[at : at + 2] for run in UNSPACED_RUN.findall(text) for at in range(len(run))}
    return unspaced.union(pieces(UNSPACED_RUN.sub(" ", text)))
