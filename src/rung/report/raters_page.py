"""The report of `rung raters`."""

from contextlib import suppress

import numpy as np
from matplotlib.figure import Figure

from rung._core.errors import RungError
from rung.report._page import rendered_page
from rung.report.figures.style import BLUE, GREY, ORANGE, label, styled
from rung.report.sections import Cards, Section, Shown
from rung.report.tables import raters
from rung.report.tables.scores import Results

_MOST_RATERS, _MOST_ITEMS = 30, 20
_PICTURE_SIDE = 400


def raters_page(found: Results) -> str:
    section = Section(
        lead=raters.summary(found),
        warnings=found["warnings"],
        answers=[
            raters.agreement_table(found),
            *raters.raters_tables(found, _MOST_RATERS),
            *raters.pairs_tables(found, len(found["pairs"])),
        ],
    )
    doubtful = found["doubtful"][:_MOST_ITEMS]
    if any("texts" in each or "image" in each for each in doubtful):
        section.cards = Cards(raters.DOUBTFUL_TITLE, raters.DOUBT_NOTE, list(map(_card, doubtful)))
    else:
        section.answers.append(raters.doubtful_table(found, _MOST_ITEMS))
    if found["raters"]:
        reading = "Bars are 95% intervals of severity. An orange diamond is a rater who stands out."
        section.opening = [Shown("Who grades higher, and who is erratic", reading, _figure(found))]
    return rendered_page(f"The raters of {found['name']}", [section], explains_metrics=False)


def _card(item: Results) -> Results:
    note = f"Rated {raters.votes(item)}. The consensus is {item['consensus']}"
    return {
        "title": item["item"],
        "note": f"{note}, with a doubt of {item['doubt']:.2f}.",
        "texts": item.get("texts", {}),
        "image": _thumbnail(item["image"]) if "image" in item else None,
    }


def _thumbnail(path: str) -> str | None:
    """As a JPEG file in base64. None if it cannot be read, which must not cost the report."""
    from rung.inputs.image import embedded
    from rung.reading.pictures import open_picture

    with suppress(RungError):
        return embedded(open_picture(path, _PICTURE_SIDE).convert("RGB"), _PICTURE_SIDE)
    return None


def _figure(found: Results) -> Figure:
    shown = raters.shown_raters(found, _MOST_RATERS)
    with styled():
        figure = Figure((7.5, 0.8 + 0.26 * len(shown)), layout="constrained")
        severity, noise = figure.subplots(1, 2, sharey=True)
        severity.axvline(0, color=GREY, linewidth=0.8)
        usual = np.median([each["noise"] for each in found["raters"]])
        noise.axvline(usual, color=GREY, linewidth=0.8, linestyle="--")
        for place, each in enumerate(shown):
            is_shifted = bool({"higher", "lower"} & set(each["findings"]))
            colour, mark = (ORANGE, "D") if is_shifted else (BLUE, "o")
            severity.plot(each["severity_interval"] or [np.nan] * 2, [place, place], color=colour)
            severity.plot(each["severity"], place, mark, color=colour)
            colour, mark = (ORANGE, "D") if "erratic" in each["findings"] else (BLUE, "o")
            noise.plot(each["noise"], place, mark, color=colour)
        severity.set_yticks(range(len(shown)), [label(each["rater"]) for each in shown])
        severity.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Levels above the mean rater")
        noise.set(xlabel="Noise, in levels (dashed: the median rater)")
        noise.set_xlim(0, 0.01 + 1.1 * max(each["noise"] for each in shown))
    return figure
