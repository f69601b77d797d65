"""A folder with one table, or several shards of it, for each split."""

import re
from collections import defaultdict
from pathlib import Path

from rung._core.errors import RungError, listing
from rung.data.folders import SPLITS, splits_of
from rung.reading.archives import as_given
from rung.reading.folders import find_pictures, is_hidden

_SHARD = r"(?P<split>[a-z]+)-\d+-of-\d+(-\w+)?\.(parquet|arrow)"  # As Hugging Face names them.
_TABLE = r"(?:.+[_-])?(?P<split>[a-z]+)\.(parquet|csv|tsv|jsonl?|txt)(\.gz)?"


def split_files(root: Path) -> dict[str, list[Path]]:
    """Each split's files in order; empty unless the folder has such a layout."""
    entries = sorted(
        path for path in (*root.glob("*"), *root.glob("*/*")) if not is_hidden(path.name)
    )
    found = _by_split(entries, _SHARD)
    # Beside images, train.csv only names them, and the images' own layout decides.
    if not found and (tables := _by_split(entries, _TABLE)) and not find_pictures(root):
        found = tables
    for split, files in found.items():
        is_sharded = re.fullmatch(_SHARD, files[0].name.lower())
        if len({each.parent for each in files}) > 1 or (len(files) > 1 and not is_sharded):
            raise RungError(
                f"{as_given(root)} has several {split} sets: {listing(map(as_given, files), 4)}. "
                "Give the folder or the file of one."
            )
    return found if "train" in found or len(found) == 1 else {}


def _by_split(paths: list[Path], pattern: str) -> dict[str, list[Path]]:
    names = {}
    for path in paths:
        if match := re.fullmatch(pattern, path.name.lower()):
            # `save_to_disk` names the split by the folder, and a lone set not at all.
            is_saved = match["split"] == "data" and path.suffix == ".arrow"
            folder = path.parent.name if splits_of([path.parent.name])[0] else "train"
            names[path] = folder if is_saved else match["split"]
    found = defaultdict(list)
    for path, split in zip(names, splits_of(list(names.values())), strict=True):
        found[split].append(path)
    return {split: found[split] for split in SPLITS if split in found}
