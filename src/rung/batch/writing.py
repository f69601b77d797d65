"""From DATA to a file or a folder of predictions."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from rung._core.errors import RungError
from rung._core.progress import say
from rung._core.results import Written
from rung._disk.guard import about_to_replace, refuse_inputs
from rung._disk.places import Place, Remote, delete, place_of, written_whole
from rung._settings import PredictSettings
from rung.batch import pieces
from rung.batch.formats import ending_of, format_of
from rung.batch.job import Grading, Workforce
from rung.batch.outputs import OneFile, PartsFolder, require_free_file
from rung.batch.tasks import Count
from rung.data.rows import Rows
from rung.data.table_files import TableFile
from rung.grading import tabulating
from rung.grading.new_rows import rows_to_grade
from rung.grading.parts import Parts
from rung.grading.predictions import write_csv
from rung.grading.stack import image_inputs
from rung.reading.samples import holds_images
from rung.reading.table import NoRows


def to_stream(
    parts: Parts, data: Any, out: IO[str], settings: PredictSettings, heatmaps: Path | None
) -> Written:
    tabulating.announce(parts, settings, heatmaps)
    count = Count()
    rows = rows_to_grade(parts.schema, data, settings)
    for place, chunk in enumerate(count.of(tabulating.streamed(parts, rows, settings, heatmaps))):
        write_csv(chunk.table, out, header=not place)
    return Written(rows=count.rows, failed=count.failed)


def to_place(
    parts: Parts,
    data: Any,
    out: Place,
    settings: PredictSettings,
    heatmaps: Path | None,
    workforce: Workforce,
    *,
    resume: bool,
    overwrite: bool,
) -> Written:
    replaced = [out] if isinstance(out, Path) else []
    with about_to_replace(replaced):
        files = parts.schema.files_in(data)
    _require_apart(data, files, out)
    is_folder = _is_for_a_folder(data, files, out, settings)
    format = format_of(".parquet" if is_folder else ending_of(out) or ".csv", parts)
    if not is_folder:
        require_free_file(out, resume, overwrite)
    tabulating.announce(parts, settings, heatmaps)
    if settings.images:  # A worker may stand in another folder.
        settings = settings.changed(images=settings.images.expanduser().absolute())

    output = (PartsFolder if is_folder else OneFile)(out, resume, overwrite)
    grading = Grading(parts, settings, heatmaps, format, output, workforce)
    is_asked = workforce.is_given or resume
    if is_folder or (files[1:] and not settings.per):
        return grading.of_files(files)
    with about_to_replace(replaced):
        rows: Iterable[Rows] = rows_to_grade(parts.schema, files or data, settings)
        if settings.per and is_asked:
            say("A case's rows may lie anywhere, so with --per one process grades all of them.")
        elif not settings.per and (is_asked or _names_images(parts, data)):
            first, rows = _peeked(rows)
            if first and (is_asked or len(first.inputs) > pieces.IMAGES_OF_A_PIECE):
                rows, total = _counted(parts, first, rows)
                return grading.of_pieces(pieces.of_rows(parts.schema, rows), total)
        count = Count()
        with written_whole(out) as file:
            format.write(count.of(tabulating.streamed(parts, rows, settings, heatmaps)), file)
    if output.ledger.job():  # An unfinished job's pieces are now of no use.
        delete(output.ledger.folder)
    return Written(rows=count.rows, failed=count.failed)


def _is_for_a_folder(
    data: Any, files: list[TableFile], out: Place, settings: PredictSettings
) -> bool:
    """Spark names a folder of parts as if it were one file."""
    if not files:
        return False
    if not ending_of(out) or (out.is_dir() and ending_of(out) == ".parquet"):
        if settings.per:
            raise RungError(f"--per gives one table. Name a file, such as {out.name}.parquet.")
        return True
    from_folder = isinstance(data, str | Path | Remote) and place_of(data).is_dir()
    return from_folder and ending_of(out) == ".parquet" and not settings.per


def _require_apart(data: Any, files: list[TableFile], out: Place) -> None:
    """The next job would read predictions as its data."""
    if isinstance(out, Path):
        refuse_inputs([out], [data, *(file.place for file in files)])
    given = data if isinstance(data, list | tuple) else [data]
    for each in given if files else ():
        source = place_of(each)
        if source.is_dir() and _is_within(out, source):
            raise RungError(f"{out} lies within {source}, which is read. Choose another --out.")
    if held := next((file for file in files if _is_within(file.place, out)), None):
        raise RungError(f"{held.shown} is an input of this command. Choose another --out.")


def _is_within(inner: Place, outer: Place) -> bool:
    if isinstance(inner, Path) and isinstance(outer, Path):
        return inner.resolve().is_relative_to(outer.resolve())
    return f"{inner}/".startswith(f"{outer}/")


def _names_images(parts: Parts, data: Any) -> bool:
    """Grading those takes long, so what is finished is kept."""
    return bool(image_inputs(parts)) and isinstance(data, str | Path | Remote)


def _peeked(chunks: Iterable[Rows]) -> tuple[Rows | None, Iterable[Rows]]:
    """The first chunk, and all of them. Data of no rows says so when it is read."""
    rest = iter(chunks)
    try:
        first = next(rest)
    except NoRows as error:
        return None, _raising(error)
    return first, chain([first], rest)


def _raising(error: NoRows) -> Iterator[Rows]:
    yield from ()
    raise error


def _counted(
    parts: Parts, first: Rows, chunks: Iterable[Rows]
) -> tuple[Iterable[Rows], int | None]:
    """The names of images take little memory, and their number tells how long the job will take."""
    images = image_inputs(parts)
    if not images or any(holds_images(first.inputs[name]) for name in images):
        return chunks, None
    held = list(chunks)
    return held, sum(len(rows.inputs) for rows in held)
