"""The HTML page: one file that needs no network and runs no script."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from rung._core.errors import RungError
from rung._core.text import printable
from rung._disk.drafts import staged, write_text
from rung._disk.files import damaged, refuse_existing_file
from rung._disk.guard import refuse_inputs
from rung._disk.products import files_of
from rung._version import __version__
from rung.metrics.confusion import GRADE_METRICS, RATER_METRICS
from rung.report._content import content_of
from rung.report.figures.panels import PANELS
from rung.report.figures.style import rendered
from rung.report.results import (
    Evaluated,
    Lacking,
    Source,
)
from rung.report.sections import Section
from rung.report.tables.scores import METRICS

_FOLDED_ROWS = 20


def write_page(
    folders: list[Source],
    out: str | Path | None,
    examples: bool,
    figures: str | None,
    overwrite: bool,
) -> Path:
    if figures not in (None, "pdf", "svg", "png"):
        raise RungError(f"Figures cannot be saved as {figures!r}. Use pdf, svg or png.")
    first = folders[0].folder if isinstance(folders[0], Evaluated) else folders[0]
    own = first if out is None and len(folders) == 1 and isinstance(first, Path) else None
    name = "comparison.html" if len(folders) > 1 else "report.html"
    path = own / name if own else Path(out or name).expanduser()
    refuse_existing_file(path, overwrite or bool(own))
    refuse_inputs(
        [path], (file for each in folders if isinstance(each, Path) for file in files_of(each))
    )
    figure_folder = path.with_name(f"{path.stem}-figures")
    if figures:
        for name in PANELS:
            refuse_existing_file(figure_folder / f"{name}.{figures}", overwrite)
    page, sections = page_of(folders, examples)
    write_text(path, page)
    if not figures:
        return path
    entries = [entry for section in sections for entry in section.entries]
    for name, panel in PANELS.items():
        if shown := [entry for entry in entries if panel.applies(entry)]:
            with staged(figure_folder / f"{name}.{figures}") as draft:
                draft.write_bytes(rendered(panel.figure(shown, titled=len(entries) > 1), figures))
    return path


def _without_controls(value: object) -> object:
    # Markup is a kind of str, and must stay markup.
    return type(value)(printable(value)) if isinstance(value, str) else value


def rendered_page(
    title: str, sections: list[Section], examples: bool = True, explains_metrics: bool = True
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rung.report", "."),
        autoescape=True,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    metrics = [
        text for key, text in METRICS.items() if key in GRADE_METRICS or key not in RATER_METRICS
    ]
    return environment.get_template("page.html").render(
        title=title,
        sections=sections,
        examples=examples,
        pictures=_pictures,
        encoded=_encoded,
        metrics=metrics if explains_metrics else [],
        folded_rows=_FOLDED_ROWS,
        version=__version__,
    )


def page_of(folders: list[Source], examples: bool) -> tuple[str, list[Section]]:
    try:
        title, sections = content_of(folders)
        page = rendered_page(title, sections, examples)
    except Lacking as error:
        raise damaged(error.args[0], f"it lacks {error.args[1]!r}") from None
    except (LookupError, TypeError) as error:
        raise RungError(
            f"The results were read, but drawing them failed ({error!r}). Unless "
            "they were edited, that is a fault in Rung, and the model is not affected."
        ) from error
    return page, sections


def _pictures(section: Section) -> list[dict[str, Any]]:
    """One image per entry, so that a narrow page can stack them."""
    groups = []
    for name, panel in PANELS.items():
        images = {
            entry.name: [_encoded(panel.on_page(entry, each)) for each in (False, True)]
            if panel.on_page
            else [_encoded(panel.figure([entry], titled=False)), None]
            for entry in section.entries
            if name not in section.left_out
            and panel.applies(entry)
            and panel.is_worth_showing(entry)
        }
        if images:
            groups.append({"name": name, "panel": panel, "images": images})
    return groups


def _encoded(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(rendered(figure, "svg")).decode()
