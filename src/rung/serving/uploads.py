"""Which uploaded image a table's cell names."""

from collections import defaultdict
from collections.abc import Iterable

from rung._core.errors import RungError, counted, listing
from rung.reading.folders import loose_path, shared_folders
from rung.reading.table import Upload


class UploadedImages:
    """A browser sends a file's name without its folders, so a cell may say more than an upload."""

    def __init__(self, files: list[Upload], cells: Iterable[str]) -> None:
        self._files = files
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for place, each in enumerate(files):
            for name in {loose_path(each.name).name, loose_path(each.name).stem}:
                self._by_name[name].append(place)
        self._fitting = {cell: self._best_fits(cell) for cell in dict.fromkeys(cells)}
        self._named_by: dict[int, list[str]] = defaultdict(list)
        for cell, places in self._fitting.items():
            for place in places:
                self._named_by[place].append(cell)

    def _best_fits(self, cell: str) -> list[int]:
        fits = {
            place: shared
            for place in self._by_name.get(loose_path(cell).name, [])
            if (shared := shared_folders(cell, self._files[place].name)) is not None
        }
        best = max(fits.values(), default=0)
        return [place for place, shared in fits.items() if shared == best]

    def content(self, cell: str) -> bytes:
        places = self._fitting[cell]
        if len(places) != 1:
            who = "several uploaded files have" if places else "no uploaded file has"
            raise RungError(f"{who} this name.")
        file = self._files[places[0]]
        for other in self._named_by[places[0]]:
            if shared_folders(cell, other) is None:
                raise RungError(
                    f"the uploaded {file.name!r} could be {cell!r} or {other!r}. Give each image a "
                    "name of its own, or send one folder at a time."
                )
        return file.content

    def warnings(self) -> list[str]:
        unnamed = [each.name for at, each in enumerate(self._files) if at not in self._named_by]
        if not unnamed:
            return []
        return [
            f"No row names {counted(len(unnamed), 'uploaded file')}, which got no grade: "
            f"{listing(unnamed, 20)}."
        ]
