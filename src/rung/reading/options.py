"""A question that is spread over one column per option."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung.reading.arrow import TEXT
from rung.reading.cells import as_text, key, tidy
from rung.reading.table import Table

# What follows the question's name: in SurveyMonkey, Mechanical Turk, REDCap, Kobo and pandas.
_OPTION = r"(?: - |\.|___|_|/|: ?)(.+)| ?\[(.+)\]"
_MARKED, _UNMARKED = {"1", "true", "x", "checked"}, {"", "0", "false", "unchecked"}


def with_question(table: Table, question: str) -> Table:
    """The table with one column of answers in place of the question's own, if it has such."""
    options = {}
    for name in table.names:
        if found := re.fullmatch(f"{re.escape(tidy(question))}(?:{_OPTION})", name, re.I):
            options[name] = found[1] or found[2]
    if own := table.find(question):
        # SurveyMonkey's first option has the question's own name, and holds its answer.
        options = {name: text for name, text in options.items() if name == f"{own} - {text}"}
        answers = _written_answers(table, [own, *options]) if options else {}
    else:
        answers = _marked_answers(table, options) or _written_answers(table, list(options))
    if len(answers) < 2:
        return table

    grid = np.column_stack(list(answers.values()))
    counts, name = (grid != "").sum(1), own or tidy(question)
    if (counts > 1).any():
        raise RungError(
            f"{table.place(int((counts > 1).argmax()))}: several options of {name!r} are chosen, "
            "and a label is one. Correct the row, or name another --target."
        )
    chosen = pd.array(grid[np.arange(len(grid)), (grid != "").argmax(1)], TEXT)
    order = [each[each != ""][0] for each in answers.values() if (each != "").any()]
    table.note(f"{name!r} is gathered from {len(answers)} columns, one for each option.")
    cells = table.cells.drop(columns=list(answers)).assign(**{name: chosen})
    return replace(table, cells=cells, declared=table.declared | {name: order})


def _marked_answers(table: Table, options: dict[str, str]) -> dict[str, Array]:
    """Each column's answers, if every column says whether its option was chosen."""
    marks = {name: table.keys(name) for name in options}
    if not all(set(each) <= _MARKED | _UNMARKED for each in marks.values()):
        return {}
    return {
        name: np.where(each.isin(_MARKED), options[name], "").astype(object)
        for name, each in marks.items()
    }


def _written_answers(table: Table, names: list[str]) -> dict[str, Array]:
    """Each column's answers, if each is empty or holds its option. The last may be comments."""
    texts = {name: as_text(table.cells[name]).str.strip() for name in names}
    single = [name for name in names if len({key(x) for x in texts[name].unique()} - {""}) <= 1]
    if single not in (names, names[:-1]):
        return {}
    return {name: texts[name].to_numpy(object) for name in single}
