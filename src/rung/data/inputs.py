"""Deciding which columns hold the labels and the inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rung._core.errors import RungError, listing
from rung._settings import DataSettings
from rung.data.annotations import bookkeeping
from rung.data.downloads import label_versions, model_columns
from rung.data.entities import names_entity
from rung.data.roles import Roles
from rung.data.rows import image_column_in
from rung.data.schema import ENCODED, Schema
from rung.data.sources import Chunk
from rung.reading.cells import key
from rung.reading.columns import Column
from rung.reading.encodings import is_unicode
from rung.reading.kinds import Finding, find_kinds
from rung.reading.samples import looks_like_phrases, looks_like_prose
from rung.reading.table import Table
from rung.scales.wordings import is_non_answer

_OF_A_TABLE = ("number", "category", "date", "vector")
_RATING = "rating"  # The name of the labels of --raters, unless --target gives one.


class Columns(NamedTuple):
    schema: Schema
    left_out: tuple[Column, ...]
    candidates: list[Column]  # Those that may have a role which no flag gave them, dropped or not.
    notes: list[str]


def find_columns(
    chunk: Chunk, roles: Roles, settings: DataSettings, groupings: Sequence[str]
) -> Columns:
    """`groupings` names the columns of a formula's random intercepts."""
    table = chunk.table
    notes: list[str] = []

    def named(name: str | None, flag: str) -> str | None:
        return table.column(name, flag) if name else None

    given_drops = {table.column(name, "--drop") for name in settings.drop}
    dropped = set(given_drops)
    own = model_columns(table.names) + label_versions(table.names, settings.target or "")
    own = [name for name in own if name != table.find(settings.target or "")]
    if own and list(map(key, settings.use or ["all"])) == ["all"]:
        dropped |= set(own)
        notes.append(f"Left out {listing(own, 20)}: a model's predictions and other grades.")
    if kept_by_tools := bookkeeping(table) - named_columns(table, settings, roles):
        dropped |= kept_by_tools
        notes.append(
            f"Left out {listing(sorted(kept_by_tools))}: the annotation tool's own columns."
        )
    categories = {table.column(name, "--category") for name in settings.category}
    id_column = named(settings.id_column, "--id-column")
    text = named(settings.text, "--text")
    item = roles.item
    raters = roles.raters
    target: str | None
    if raters:
        target = table.find(settings.target or _RATING) or settings.target or _RATING
        if target in table.names and target not in raters:
            notes.append(f"Left out {target!r}. The labels are those of --raters.")
    else:
        target = named(settings.target, "--target") or chunk.target
    image = None if text and not settings.use else image_column_in(chunk, settings)
    image = None if image in dropped else image
    taken = {*dropped, id_column, *roles.changed(item=None, per=None).columns, *raters}
    if item not in (text, image):  # A text or an image may stand for its item.
        taken.add(item)
        id_column = id_column or (None if image and not settings.use else item)
    grouped_by = {table.column(name, "--formula") for name in groupings}
    free = [name for name in table.names if name not in taken - grouped_by]

    unknown = [name for name in free if name not in (target, text, image)]
    found = find_kinds(table, unknown, settings, categories)
    if not (text or image or settings.use) and len({*free, target} - {None}) == 2:
        text = _only_prose(list(found.values()))
    target = target or _last_column(
        chunk, [name for name in unknown if name != text] or free, notes
    )
    if target in (text, image, *roles.columns):
        raise RungError(
            f"{table.source}: the column {target!r} cannot be the labels and an input, group, "
            "weight, count, time, item or rater too."
        )

    columns = {name: each.column for name, each in found.items()}
    if image and settings.images:
        further = (name for name in found.keys() - categories if _names_images(chunk, found[name]))
        columns |= {name: Column(name=name, kind="image") for name in further}
    columns |= {image: Column(name=image, kind="image")} if image else {}
    columns |= {text: Column(name=text, kind="text")} if text else {}
    candidates = [columns[name] for name in free if name != target]
    if settings.use:
        inputs = _named_inputs(chunk, settings, candidates, found, target)
    elif sole := text or image:
        inputs = [columns[sole]]
    else:
        varied = [each for each in candidates if not _is_constant(found.get(each.name))]
        texts = [each for each in varied if each.kind == "text"]
        # A column that only says where all the texts came from must not push them out.
        is_of_texts = len(texts) == 1 and not any(each.kind in _OF_A_TABLE for each in varied)
        inputs = texts if is_of_texts else _default_inputs(chunk, candidates)
    inputs = [
        each.model_copy(update={"is_grouping": True}) if each.name in grouped_by else each
        for each in inputs
    ]
    used = {column.name for column in inputs}
    others = [column for column in candidates if column.name not in used]
    for column in inputs:
        if column.kind in _OF_A_TABLE:
            notes += _notes_on(found[column.name])

    kinds = [column.kind for column in inputs if column.kind in ENCODED]
    kind: Any = "table"
    if kinds:
        kind = "mixed" if len(inputs) > 1 else kinds[0]
    if kind != "image" and not id_column:
        identifiers = [column.name for column in others if column.kind == "identifier"]
        identifiers += [
            name for name in table.names if name in given_drops and table.is_unique(name)
        ]
        id_column = next(iter(identifiers), None)
    is_fundus = bool(chunk.known_set) if settings.fundus is None else settings.fundus
    encoding = table.encoding or settings.encoding or "utf-8"
    schema = Schema(
        kind=kind,
        inputs=tuple(inputs),
        target=target,
        id_column=id_column,
        roles=roles,
        ignore_label=(*settings.ignore_label, *(chunk.known_set.ignore if chunk.known_set else ())),
        missing=settings.missing,
        repeated=tuple(name for name in table.names if table.aliases.get(key(f"{name}.0")) == name),
        fundus=is_fundus and "image" in kinds,
        encoding=None if is_unicode(encoding) else encoding,
        headerless_width=None if table.has_header else len(table.names),
    )
    candidates = [*others, *schema.table_columns]
    unused = [name for name in table.names if name in given_drops or name == id_column]
    unused = [name for name in unused if name not in found and name not in (target, text, image)]
    candidates += [Column(name=name, kind="category") for name in unused if names_entity(name)]
    if settings.use:  # What it leaves out needs no word, but for what `all` passes over.
        others = [column for column in others if column.kind in ("identifier", "unreadable")]
    if kind not in ENCODED:
        notes += [found[each.name].fault for each in others if each.kind == "unreadable"]
    return Columns(schema, tuple(others), candidates, notes)


def named_columns(table: Table, settings: DataSettings, roles: Roles) -> set[str | None]:
    """Those of which the user has said what they are."""
    names = (settings.target, settings.text, settings.image_column, *settings.category)
    found = {table.find(name) for name in (*names, *(settings.use or ())) if name}
    return found | {*roles.columns, *roles.raters}


def _is_constant(finding: Finding | None) -> bool:
    return finding is not None and finding.sample.nunique() < 2


def _only_prose(findings: list[Finding]) -> str | None:
    if any(each.column.kind == "vector" for each in findings):
        return None
    prose = [each.column.name for each in findings if looks_like_prose(each.sample)]
    return prose[0] if len(prose) == 1 else None


def _last_column(chunk: Chunk, names: list[str], notes: list[str]) -> str:
    """The target, where the user has named none."""
    table = chunk.table
    if len(names) == 1 or not table.has_header:
        notes.append(f"The labels are taken from the column {names[-1]!r}; --target overrides.")
        return names[-1]
    raise RungError(
        f"{table.source}: name the column of labels with --target. It has: "
        f"{listing(table.names, 30)}."
    )


def _names_images(chunk: Chunk, finding: Finding) -> bool:
    """Whether a further column names image files, with or without their extension."""
    names = finding.sample[:10]
    if names.empty or names.str.isdigit().all() or not chunk.folder:
        return False
    return all(map(chunk.folder.candidates, names))


def _notes_on(finding: Finding) -> list[str]:
    """The notes on a column that is an input. A fault in such a column stops the reading."""
    if finding.fault:
        raise RungError(finding.fault)
    return finding.notes + [
        f"In {finding.column.name!r}, {code} means {words!r}, and is read as a number. To read it "
        f"as missing, pass --missing={code}."
        for code, words in finding.worded_numbers.items()
        if is_non_answer(key(words))
    ]


def _default_inputs(chunk: Chunk, columns: list[Column]) -> list[Column]:
    """The table's own columns, or else its only text."""
    usable = [column for column in columns if column.kind in _OF_A_TABLE]
    texts = [column for column in columns if column.kind == "text"]
    if not usable and len(texts) != 1:
        raise RungError(
            f"{chunk.table.source} has no column to learn from. Name a column of text with --text, "
            "several with --use, images with --images, or categories with --category."
        )
    return usable or texts


def _named_inputs(
    chunk: Chunk,
    settings: DataSettings,
    columns: list[Column],
    found: dict[str, Finding],
    target: str,
) -> list[Column]:
    """The columns of `--use`, in the file's order. `found` learns of new categories."""
    table, given = chunk.table, settings.use or ()
    categories = set(map(table.find, settings.category))

    def is_text(column: Column) -> bool:
        is_open = column.kind in ("identifier", "category") and column.name not in categories
        return is_open and looks_like_phrases(found[column.name].sample)

    columns = [Column(name=each.name, kind="text") if is_text(each) else each for each in columns]
    if list(map(key, given)) == ["all"]:
        usable = [each for each in columns if each.kind in (*_OF_A_TABLE, *ENCODED)]
        return usable or _default_inputs(chunk, columns)
    names = {table.column(name, "--use") for name in given}
    if unusable := sorted(names - {each.name for each in columns if each.kind != "empty"}):
        name = unusable[0]
        role = "holds the labels" if name == target else "is empty, dropped or has another role"
        raise RungError(f"{table.source}: --use names {name!r}, which {role}. Leave it out.")
    chosen = [each for each in columns if each.name in names]
    if unreadable := [each.name for each in chosen if each.kind == "unreadable"]:
        raise RungError(found[unreadable[0]].fault)
    codes = [each.name for each in chosen if each.kind == "identifier"]
    found |= find_kinds(table, codes, settings, categories=codes)
    return [found[each.name].column if each.name in codes else each for each in chosen]
