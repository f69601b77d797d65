"""What was rated: an item's text and picture, for those who must look at it again."""

from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung._settings import PanelSettings
from rung.data.folders import ImageFolder
from rung.data.rows import image_column_in
from rung.data.sources import Chunk
from rung.rating.reading import Rated
from rung.reading.cells import cell_text
from rung.reading.pictures import spelled
from rung.reading.samples import holds_images, looks_like_phrases, looks_like_prose

_MOST_TEXTS, _MOST_CHARACTERS, _MOST_COLUMNS = 3, 600, 100


def contents(rated: Rated, items: Array, settings: PanelSettings) -> list[dict[str, Any]]:
    """For each of these items, its `texts` by column and the path of its `image`, if it has any."""
    is_shown = np.isin(rated.ratings.items, items)
    cells = rated.table.cells.iloc[rated.rows[is_shown]]
    folder = ImageFolder(settings.images or rated.folder)
    image = image_column_in(Chunk(rated.table, folder=folder), settings)
    names = [rated.table.column(settings.text, "--text")] if settings.text else _texts_in(rated)
    cells = cells[list(dict.fromkeys(filter(None, [*names, image])))]
    by_item = cells.map(cell_text).groupby(rated.ratings.items[is_shown])
    # A rater's own comment differs within an item.
    names = [name for name in names if settings.text or by_item[name].nunique().max() <= 1]
    firsts = by_item.first()
    found = []
    for item in items:
        texts = {name: _cut(firsts.at[item, name]) for name in names if name != image}
        content: dict[str, Any] = (
            {"texts": dict(list(texts.items())[:_MOST_TEXTS])} if texts else {}
        )
        if image and not holds_images(cells[image]):
            paths = folder.candidates(firsts.at[item, image])
            content |= {"image": spelled(paths[0])} if len(paths) == 1 else {}
        found.append(content)
    return found


def _texts_in(rated: Rated) -> list[str]:
    columns = rated.table.cells.iloc[:, :_MOST_COLUMNS].select_dtypes(["object", "string"])
    return [
        str(name)
        for name, column in columns.items()
        if rated.table.aliases.get(name) != name  # That one only joins the columns of --item.
        if looks_like_prose(column) or looks_like_phrases(column)
    ]


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
