"""Each study's runs, by the study's name.

The settings are copied here, so they outlive their run folder. The rest is read from that folder while it is there.
"""

import hashlib
import re
import shutil
from pathlib import Path

import orjson

from harness.util.files import write_json
from harness.util.locations import data_dir

_POINTER = "run_folder.json"


def slug(name: str) -> str:
    """A name that is safe for a file and for an index."""
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:60] or "study"


def _folder(name: str) -> Path:
    return data_dir() / "saved" / f"{slug(name)}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def save(run_folder: Path, name: str, run_id: str) -> None:
    """Save a run under its study's name. `run_id` sorts by time."""
    draft = _folder(name) / f".{run_id}"
    kept = ("result.json", "study.json")
    shutil.copytree(
        run_folder,
        draft,
        ignore=lambda at, files: [f for f in files if at == str(run_folder) and "." in f and f not in kept],
    )
    write_json(draft / _POINTER, {"format_version": 1, "name": name, "path": str(run_folder.resolve())})
    draft.rename(draft.with_name(run_id))


def history(name: str) -> list[Path]:
    """Oldest first."""
    return [_fullest(pointer.parent) for pointer in sorted(_folder(name).glob(f"[!.]*/{_POINTER}"))]


def names() -> list[str]:
    pointers = (data_dir() / "saved").glob(f"*/[!.]*/{_POINTER}")
    return sorted({orjson.loads(pointer.read_bytes())["name"] for pointer in pointers})


def _fullest(copy: Path) -> Path:
    original = Path(orjson.loads((copy / _POINTER).read_bytes())["path"])
    result = original / "result.json"
    is_same_run = result.is_file() and copy.name.encode() in result.read_bytes()
    return original if is_same_run else copy
