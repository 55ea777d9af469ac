"""The files that a folder or a glob stands for."""

import re
from pathlib import Path

from harness.util.errors import InputError

_NOT_DATA = re.compile(r"[._]|~\$|(?:readme|licen[cs]e)\b|.*\.(?:md|ya?ml|md5|crc|log)$", re.IGNORECASE)
# How a collection's folder names its parts.
_PARTS = {
    "corpus": ("corpus", "collection", "docs", "documents"),
    "queries": ("queries", "topics"),
    "judgments": ("qrels", "judgments", "judgements"),
}


def input_files(path: Path, part: str | None) -> list[Path]:
    """In order of name. Where a folder holds a whole collection, only the files of this `part` count."""
    if path.is_dir():
        files = _folder_files(path, part)
    elif not path.exists() and re.search(r"[*?[]", str(path)):
        # The folders that exist are no pattern, whatever their names hold.
        base = next(parent for parent in path.parents if parent.exists())
        try:
            matches = sorted(base.glob(str(path.relative_to(base))))
        except ValueError as error:
            raise InputError(f"{path}: {error}.") from None
        files = [match for match in matches if match.is_file() and not match.name.startswith(".")]
    else:
        return [path]
    if not (files := [file for file in files if file.stat().st_size]):
        raise InputError(f"{path}: found no files of {part or 'data'} there.")
    return files


def _folder_files(folder: Path, part: str | None) -> list[Path]:
    entries = [entry for entry in sorted(folder.glob("*")) if not _NOT_DATA.match(entry.name)]
    parts = {entry: name for entry in entries for name in _PARTS if entry.name.lower().startswith(_PARTS[name])}
    if len(set(parts.values())) > 1:
        entries = [entry for entry in parts if parts[entry] == part]
    return [
        file
        for entry in entries
        for file in (_folder_files(entry, part) if entry.is_dir() else [entry] if entry.is_file() else [])
    ]
