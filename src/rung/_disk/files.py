"""Rung's own files: what may be written over, and reading JSON back."""

import errno
import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from rung._core.errors import Interruption, RungError
from rung._core.jsonable import jsonable
from rung._version import __version__

RUN, STUDY = "run.json", "study.json"
RESULTS_FORMAT = 1
MOST_NESTING = 50

_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space or choose another place."),
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS),
        "Choose a place that you may write to, and close the file in other programs.",
    ),
    **dict.fromkeys((errno.ENOTDIR, errno.EEXIST), "Part of that path is a file, not a folder."),
    errno.ENAMETOOLONG: "Choose a shorter name.",
    errno.EFBIG: "Raise the limit on the size of a file, or choose another disk.",
}


def digest_of(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cannot_write(place: object, error: OSError) -> RungError:
    remedy = _REMEDIES.get(error.errno or 0, "Choose another place.")
    return Interruption(f"Cannot write {place}: {error.strerror or error}. {remedy}")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def require_one_course(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise RungError("--resume goes on and --overwrite starts again. Pass one of them.")


def refuse_existing(path: Path, overwrite: bool, can_overwrite: bool = True) -> None:
    """Refuse to write a folder where a file, or a folder that is not empty, already is."""
    if os.path.exists(path) and not path.is_dir():
        raise RungError(f"{path} is a file. Give the name of a folder.")
    if not overwrite and os.path.isdir(path) and any(path.iterdir()):
        raise _exists(path, can_overwrite)


def refuse_existing_file(path: Path, overwrite: bool) -> None:
    if os.path.exists(path) and not path.is_file():
        kind = "folder" if path.is_dir() else "device or a pipe"
        raise RungError(f"{path} is a {kind}. Give the name of a file to write.")
    if os.path.exists(path) and not overwrite:
        raise _exists(path, can_overwrite=True)


def _exists(path: Path, can_overwrite: bool) -> RungError:
    other_way = ", or pass --overwrite" if can_overwrite else ""
    return RungError(f"{path} already exists. Choose another name{other_way}.")


def to_json(value: Any) -> str:
    return json.dumps(jsonable(value), indent=1, allow_nan=False)


def read_json(path: Path, newest_format: int, **parsing: Any) -> dict[str, Any]:
    """Read one of Rung's own files, refusing a damaged one or one from a later release."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"), **parsing)
    except PermissionError as error:
        raise RungError(f"Cannot read {path}: {error.strerror}. Check its owner.") from None
    except (OSError, ValueError) as error:
        raise damaged(path, error) from None
    except RecursionError:
        content = None
    if content is None or is_too_deep(content):
        raise damaged(path, "it is empty or nested too deeply")
    require_readable_format(path, content, newest_format)
    return cast(dict[str, Any], content)


def require_readable_format(path: Path, content: Any, newest_format: int) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise damaged(path, "it has no format version")
    if version > newest_format:
        raise RungError(
            f"{path} has format {version}, but this Rung reads up to {newest_format}. Upgrade Rung."
        )


def is_too_deep(value: Any) -> bool:
    """Whether lists and tables nest so deeply that walking them could exhaust the stack."""
    layer = [value]
    for _ in range(MOST_NESTING):
        layer = [
            item
            for each in layer
            if isinstance(each, dict | list | tuple)
            for item in (each.values() if isinstance(each, dict) else each)
        ]
        if not layer:
            return False
    return True


def damaged(path: Path, reason: object) -> RungError:
    first_line = (str(reason).strip().splitlines() or ["unreadable"])[0][:200]
    return RungError(f"{path} is damaged ({first_line}). Restore it from a copy, or train again.")


def unreadable(path: Path, error: ValidationError, versions: Any) -> RungError:
    """Why a file does not fit its class. `versions` are those that the file records."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    saved_by = versions.get("rung") if isinstance(versions, dict) else None
    is_later = _release(saved_by) > _release(__version__)
    if problem["type"] != "extra_forbidden" and not is_later:
        reason = problem["msg"].removeprefix("Value error, ")
        return damaged(path, f"{place}: {reason}" if place else reason)
    cause = f"Rung {saved_by}" if is_later else "a newer Rung, or edited"
    return RungError(
        f"{path} has {place!r}, which Rung {__version__} does not know in that form. It was saved "
        f"by {cause}. Upgrade Rung."
    )


def _release(version: object) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", str(version))[:3]]
