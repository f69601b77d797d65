"""What all figures share: colours, labels and saving."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from rung._core.text import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072B2", "#E69F00", "#6b7280"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "text.usetex": False,
    "text.parse_math": True,
    # Text stays text, so that the browser finds a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "rung",
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def label(text: object, most: int = 22) -> str:
    """Users' text for a figure: one short line, never read as mathematics."""
    plain = " ".join(printable(text).split())
    if len(plain) > most:  # The end is kept too, since survey questions tend to start alike.
        plain = f"{plain[: most // 2]}…{plain[-(most // 2 - 1) :]}"
    return plain.replace("$", r"\$")


def level_ticks(axis: Axis, levels: Sequence[object], most: int = 16, room: int = 36) -> None:
    """`room` is how many characters fit side by side."""
    places = range(0, len(levels), math.ceil(len(levels) / most))
    texts = [label(levels[place]) for place in places]
    is_crowded = axis.axis_name == "x" and max(map(len, texts)) * len(texts) > room  # type: ignore[attr-defined]
    slant: dict[str, Any] = {
        "rotation": 55 if len(texts) < 10 else 90,
        "ha": "right",
        "va": "center",
        "rotation_mode": "anchor",
    }
    axis.set_ticks(places, texts, **(slant if is_crowded else {}))


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        with styled():
            file = io.BytesIO()
            self.savefig(file, format="png", dpi=110)
        return file.getvalue()


def rendered(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    with styled():
        if engine := figure.get_layout_engine():
            # Once, where `savefig` would draw the whole figure in order to lay it out.
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(
            file, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else None
        )
    return file.getvalue()
