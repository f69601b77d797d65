"""A table of results, and its CSV, Markdown, LaTeX and HTML."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from html import escape
from typing import Literal, NamedTuple

from rung._core.text import printable
from rung._disk.spreadsheets import csv_text, spreadsheet_text
from rung.report.tables.latex import latex_text


class Cell(NamedTuple):
    text: str
    mark: Literal["best", "second", ""] = ""
    # Named numbers, which the CSV gives a column each.
    parts: tuple[tuple[str, float | str | None], ...] = ()


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    legend: str = ""  # Of the marked cells, where bold and italics can be shown.

    @property
    def whole_note(self) -> str:
        return f"{self.note} {self.legend}".strip()


def as_csv(table: Table) -> str:
    lines = []
    for row in table.rows:
        line: dict[str, object] = {}
        for name, cell in zip(table.header, row, strict=True):
            plain = name.rstrip(" ↑↓")
            if cell.parts:
                line |= {f"{plain} {part}".strip(): value for part, value in cell.parts}
            else:
                line[plain] = cell.text
        lines.append(line)
    names = list(dict.fromkeys(name for line in lines for name in line))
    rows: list[Iterable[object]] = [names, *([line.get(name) for name in names] for line in lines)]
    return csv_text(map(_csv_cell, row) for row in rows)


def _csv_cell(value: object) -> object:
    return spreadsheet_text(printable(value)) if isinstance(value, str) else value


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$])", r"\\\1", " ".join(printable(text).splitlines()))


def as_markdown(table: Table) -> str:
    def line(cells: list[Cell]) -> str:
        stars = {"best": "**", "second": "*", "": ""}
        texts = (stars[cell.mark] + _markdown(cell.text) + stars[cell.mark] for cell in cells)
        return f"| {' | '.join(texts)} |"

    rule = "|---" * len(table.header) + "|"
    return "\n".join(
        [
            line([Cell(name) for name in table.header]),
            rule,
            *map(line, table.rows),
            "",
            _markdown(table.whole_note),
            "",
        ]
    )


def as_latex(table: Table) -> str:
    def line(cells: list[Cell]) -> str:
        forms = {"best": r"\textbf{%s}", "second": r"\underline{%s}", "": "%s"}
        return " & ".join(forms[cell.mark] % latex_text(cell.text) for cell in cells) + r" \\"

    start = r"\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}"
    header = line([Cell(name) for name in table.header])
    return "\n".join(
        [
            start,
            r"\hline",
            header,
            r"\hline",
            *map(line, table.rows),
            r"\hline",
            r"\end{tabular}",
            "",
        ]
    )


def as_latex_with_note(table: Table) -> str:
    return f"{as_latex(table)}\n{latex_text(table.whole_note)}\n"


def _html(text: str) -> str:
    return escape(printable(text))


def as_html(table: Table) -> str:
    """A page whose table keeps its rules when it is pasted, since each cell has its own style."""

    def line(texts: list[str], tag: str, rules: tuple[str, ...]) -> str:
        style = "padding: 2pt 6pt" + "".join(f"; border-{side}: 1px solid black" for side in rules)
        cells = (
            f'<{tag} style="text-align: {"right" if place else "left"}; {style}">'
            f"{_html(text)}</{tag}>"
            for place, text in enumerate(texts)
        )
        return f"<tr>{''.join(cells)}</tr>"

    *rows, last = ([cell.text for cell in row] for row in table.rows)
    return "\n".join(
        [
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{_html(table.title)}',
            '</title><body style="max-width: 50em; font-family: serif">',
            f'<p><b>{_html(table.title)}</b></p><table style="border-collapse: collapse">',
            line(table.header, "th", ("top", "bottom")),
            *(line(row, "td", ()) for row in rows),
            line(last, "td", ("bottom",)),
            f"</table><p>{_html(table.whole_note)}</p></body></html>\n",
        ]
    )


def _as_titled_markdown(table: Table) -> str:
    return as_markdown(replace(table, note=f"{table.title}. {table.note}"))


def _as_titled_latex(table: Table) -> str:
    """The caption is a comment, so that the file can be input into a paper's own float."""
    return f"% {latex_text(f'{table.title}. {table.whole_note}')}\n{as_latex(table)}"


# A study's files, which must say what they show with no report around them.
FORMATS: dict[str, Callable[[Table], str]] = {
    "csv": as_csv,
    "md": _as_titled_markdown,
    "tex": _as_titled_latex,
}
