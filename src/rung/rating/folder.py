"""The folder that `rung raters --out` writes."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from rung._core.errors import RungError
from rung._disk import replacing
from rung._disk.drafts import write_json, write_text
from rung._disk.files import RESULTS_FORMAT, read_json, refuse_existing, remove
from rung._disk.products import REPORT, WORK
from rung.grading.predictions import write_csv

_RECORD, _CONSENSUS = "raters.json", "consensus.csv"
_FILES = (_RECORD, _CONSENSUS, REPORT)


def _holds_a_result(folder: Path) -> bool:
    with suppress(RungError):
        return "alpha_interval" in read_json(folder / _RECORD, RESULTS_FORMAT)
    return False


def require_room(folder: Path, overwrite: bool) -> None:
    replacing.settle(folder)
    is_own = _holds_a_result(folder)
    refuse_existing(folder, overwrite and is_own, can_overwrite=is_own)


def files_of(folder: Path) -> list[Path]:
    return [folder / name for name in _FILES]


def write(folder: Path, results: dict[str, Any], consensus: pd.DataFrame) -> None:
    """All three files move into place together, once they are whole."""
    from rung.report.raters_page import raters_page

    write_csv(consensus, table := io.StringIO())
    page, draft = raters_page(results), folder / replacing.DRAFT
    with replacing.locked(folder):
        paths = files_of(folder)
        replacing.require_room(folder, paths, paths if _holds_a_result(folder) else [])
        try:
            remove(draft)
            write_text(draft / _CONSENSUS, table.getvalue())
            write_text(draft / REPORT, page)
            write_json(draft / _RECORD, results)
            replacing.replace(folder)
        finally:
            remove(draft)
            with suppress(OSError):
                (folder / WORK).rmdir()
