"""The labels of whole images, as CVAT's XML and COCO's JSON hold them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rung._core.errors import RungError
from rung.reading.encodings import text_blocks
from rung.reading.fields import Record
from rung.reading.table import Table


def is_xml(start: str) -> bool:
    return bool(re.match(r"\s*<(\?xml\s|annotations>)", start))


def is_coco(document: Any) -> bool:
    parts = ("images", "annotations", "categories")
    return isinstance(document, dict) and all(isinstance(document.get(x), list) for x in parts)


def cvat_records(path: Path, encoding: str) -> Iterator[Record]:
    """An image's tag is its `label`, and each attribute of a tag is a further column."""
    try:
        # Expat refuses entities that blow up, and fetches no external ones.
        root = ElementTree.fromstringlist(list(text_blocks(path, encoding)))
    except ElementTree.ParseError as error:
        raise RungError(f"{path} is damaged XML ({error}). Export it again.") from None
    if root.tag != "annotations" or root.find("image/tag") is None:
        raise RungError(
            f"{path} is XML, but has no tags of whole images as CVAT writes them. Regions are not "
            "read. Give a table with a row for each image."
        )
    for image in root.iter("image"):
        labels = _as_cell(tag.get("label") for tag in image.findall("tag"))
        attributes = {each.get("name", ""): each.text for each in image.findall("tag/attribute")}
        yield {"image": image.get("name"), "label": labels, **attributes}


def coco_records(document: Record, table: Table) -> list[Record]:
    try:
        names = {category["id"]: category["name"] for category in document["categories"]}
        labels = defaultdict(list)
        for annotation in document["annotations"]:
            labels[annotation["image_id"]].append(names[annotation["category_id"]])
        records = [
            {"image": image["file_name"], "label": _as_cell(labels[image["id"]])}
            for image in document["images"]
        ]
    except (KeyError, TypeError) as error:
        raise RungError(
            f"{table.source} is not whole as a COCO file, since it lacks {error}. Export it again."
        ) from None
    if mixed := next((each for each in records if isinstance(each["label"], list)), None):
        raise RungError(
            f"{table.source}: {mixed['image']!r} has regions of several categories, and Rung "
            "grades whole images. Give each image one category."
        )
    return records


def _as_cell(labels: Iterable[Any]) -> Any:
    distinct = list(dict.fromkeys(labels))
    return distinct if len(distinct) > 1 else next(iter(distinct), None)
