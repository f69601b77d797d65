"""The folders of `raters`, `evaluate` and `score`: a record, a report and perhaps a table."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rung._core.errors import RungError
from rung._disk import replacing
from rung._disk.drafts import write_json, write_text
from rung._disk.files import RESULTS_FORMAT, read_json, refuse_existing, remove
from rung._disk.products import REPORT, WORK


class ResultFolder(NamedTuple):
    record: str
    mark: str  # A key by which that file is known to be Rung's.
    tables: tuple[str, ...] = ()

    def is_in(self, folder: Path) -> bool:
        with suppress(RungError):
            return self.mark in read_json(folder / self.record, RESULTS_FORMAT)
        return False

    def files_in(self, folder: Path | None) -> list[Path]:
        return [folder / name for name in (self.record, *self.tables, REPORT)] if folder else []

    def require_room(self, folder: Path, overwrite: bool) -> None:
        replacing.settle(folder)
        is_own = self.is_in(folder)
        refuse_existing(folder, overwrite and is_own, can_overwrite=is_own)

    def write(self, folder: Path, record: dict[str, Any], texts: Mapping[str, str]) -> None:
        """All files move into place together, once they are whole. `texts` has the others."""
        draft = folder / replacing.DRAFT
        with replacing.locked(folder):
            paths = self.files_in(folder)
            replacing.require_room(folder, paths, paths if self.is_in(folder) else [])
            try:
                remove(draft)
                for name, text in texts.items():
                    write_text(draft / name, text)
                write_json(draft / self.record, record)
                replacing.replace(folder)
            finally:
                remove(draft)
                with suppress(OSError):
                    (folder / WORK).rmdir()


CONSENSUS = "consensus.csv"
RATERS = ResultFolder("raters.json", "alpha_interval", (CONSENSUS,))
EVALUATION = ResultFolder("evaluation.json", "evaluation")
