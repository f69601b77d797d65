"""Writing files safely: whole or not at all, never over a result, never as a formula."""

import json
import math
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rung._errors import Interruption, RungError

RUN, STUDY = "run.json", "study.json"
RESULTS_FORMAT = 1

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d*)?([eE][+-]?\d+)?")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` if all goes well."""
    token = uuid.uuid4().hex[:8]
    draft, old = (path.with_name(f".{path.name}.{token}.{end}") for end in ("part", "old"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(old)
        draft.replace(path)
        remove(old)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        remove(draft)


def cannot_write(path: Path, error: OSError) -> RungError:
    return Interruption(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place."
    )


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def refuse_existing(path: Path, overwrite: bool, can_overwrite: bool = True) -> None:
    if not overwrite and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        other_way = ", or pass --overwrite" if can_overwrite else ""
        raise RungError(f"{path} already exists. Choose another name{other_way}.")


def jsonable(value: Any) -> Any:
    """Plain JSON types, with NaN as null."""
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def to_json(value: Any) -> str:
    return json.dumps(jsonable(value), indent=1, allow_nan=False)


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value) + "\n")


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read one of Rung's own files, refusing a damaged one or one from a later release."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise damaged(path, error) from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise damaged(path, "it has no format version")
    if version > newest_format:
        raise RungError(
            f"{path} has format {version}, but this Rung reads up to {newest_format}. Upgrade Rung."
        )
    return dict(content)


def damaged(path: Path, reason: object) -> RungError:
    first_line = (str(reason).strip().splitlines() or ["unreadable"])[0][:200]
    return RungError(f"{path} is damaged ({first_line}). Restore it from a copy, or train again.")


def without_identifiers(audit: dict[str, Any]) -> dict[str, Any]:
    """A data audit with no row's name or value in it."""
    duplicates = {**audit["duplicates"], "members": []}
    return {**audit, "duplicates": duplicates, "notes": [], "image_problems": []}


def spreadsheet_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return "'" + value
    return value


def undo_spreadsheet_text(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text
