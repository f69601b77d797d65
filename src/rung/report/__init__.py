"""Result files to HTML and figures. Nothing here loads a network."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rung._core.errors import require

if TYPE_CHECKING:
    from rung._core.results import Evaluation
    from rung.model.model import Model
    from rung.report import figures

__all__ = ["figures", "write"]


def write(
    *folders: "str | Path | Model | Evaluation",
    out: str | Path | None = None,
    examples: bool = True,
    figures: Literal["pdf", "svg", "png"] | None = None,
    overwrite: bool = False,
) -> Path:
    """Draw the report of a run, a study or a fitted model, or compare several.

    Args:
        *folders: Fitted models, or folders of runs or studies. Or one evaluation, or its folder.
        out: The HTML file. By default `report.html` in a sole folder, and else `comparison.html`.
        examples: Show examples and identifiers of rows.
        figures: Also save each figure in this format, in a folder beside the report.
        overwrite: Replace a file that is there.

    Returns:
        The report's path.

    Examples:
        >>> rung.report.write("run", out="public.html", examples=False).name
        'public.html'
    """
    require("jinja2", "matplotlib", "sklearn")
    from rung.report._page import write_page  # Late, since matplotlib is slow to load.
    from rung.report.results import sources_of

    return write_page(sources_of(folders), out, examples, figures, overwrite)


def __getattr__(name: str) -> Any:
    if name == "figures":
        return import_module("rung.report.figures")
    raise AttributeError(f"module 'rung.report' has no attribute {name!r}")
