"""A table as the terms of a statistical model, in the columns' own units."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, choices, listing
from rung.data.dataset import Dataset
from rung.inputs.table import MOST_CATEGORIES, Slot, TableInput
from rung.linear.formula import Expression, Factor
from rung.reading.cells import key
from rung.scales.scale import is_numeric

MOST_TERMS = 500
_ALIASED = 1e-8  # A term is left out if the earlier ones explain all but this share of it.


class Term(NamedTuple):
    name: str
    column: str
    kind: Literal["number", "missing", "category"]
    source: str | None  # A number's part of its column, or a category's value; None for rare ones.


@dataclass(frozen=True)
class Design:
    dataset: Dataset
    table: TableInput
    rows: Array  # Those on which the estimates rest.
    terms: list[Term]
    references: dict[str, str]  # By column, as a key.
    incomplete: dict[str, int]  # How many of the offered rows lack each column.
    offered: int
    # A formula's, whose design has the methods for them.
    formula: str | None = field(default=None, kw_only=True)
    scale_terms: Sequence[Term] = field(default=(), kw_only=True)

    @classmethod
    def of(
        cls, dataset: Dataset, table: TableInput, rows: Array, references: Mapping[str, str]
    ) -> "Design":
        """Rows with a missing value are left out, unless that would leave under half of them."""
        inputs, offered = dataset.inputs.iloc[rows], len(rows)
        missing = missing_in(dataset, rows)
        is_complete = ~np.any(list(missing.values()), axis=0)
        if is_complete.mean() >= 0.5:
            rows, inputs = rows[is_complete], inputs[is_complete]
        wanted = {
            dataset.schema.input_named(name, "reference", "category"): each
            for name, each in references.items()
        }
        terms, chosen = [], {}
        for column in dataset.schema.inputs:
            name = column.name
            if column.kind == "category":
                own, chosen[name] = _category_terms(dataset, inputs[name], wanted.get(name))
                terms += own
                continue
            terms += [Term(part, name, "number", part) for part in column.parts]
            if len(rows) == offered and missing[name].any():
                terms.append(Term(f"{name}: missing", name, "missing", column.parts[0]))
        incomplete = {name: int(each.sum()) for name, each in missing.items() if each.any()}
        return cls(dataset, table, rows, terms, chosen, incomplete, offered)

    def values(self, rows: Array) -> Array:
        return self.values_of(self.dataset.inputs.iloc[rows])

    def restricted_to(self, labels: Collection[str]) -> tuple[Array, Self]:
        """The places of the terms whose `column` is one of these, and a design of them alone."""
        places = [place for place, term in enumerate(self.terms) if term.column in labels]
        return np.array(places, int), replace(self, terms=[self.terms[at] for at in places])

    def scale_values_of(self, inputs: pd.DataFrame) -> Array:
        """The columns on which the spread depends."""
        return np.empty((len(inputs), 0))

    def parts_of_terms(self) -> dict[str, tuple[Factor, ...]]:
        """What each set of terms that is tested together is the product of."""
        found: dict[str, tuple[Factor, ...]] = {}
        for term in self.terms:
            column = Expression(kind="column", column=term.column)
            found[term.column] = (
                Factor(term.column, column, "category" if term.kind == "category" else "plain"),
            )
        return found

    def values_of(self, inputs: pd.DataFrame) -> Array:
        """A missing number stands at the centre, as it does for the predictor."""
        values = np.empty((len(self.terms), len(inputs)))
        for place, term in enumerate(self.terms):
            if term.kind == "category" and term.source is None:
                known = [each.source for each in self.terms if each.column == term.column]
                values[place] = ~inputs[term.column].isin([*known, self.references[term.column]])
            elif term.kind == "category":
                values[place] = inputs[term.column] == term.source
            elif term.kind == "missing":
                values[place] = inputs[term.source].isna()
            else:
                centre = self.table.unscaled(str(term.source))[0]
                values[place] = inputs[term.source].fillna(centre)
        return values.T

    def from_matrix(self, means: Array) -> tuple[Array, Array]:
        """The terms as `matrix @ slopes + offsets`. An unknown category gets the mean effect."""
        slots = self.table.slots
        codes = cache(lambda name, values: self.table.codes(name, pd.Series(values)).tolist())
        slopes, offsets = np.zeros((len(slots), len(self.terms))), np.zeros(len(self.terms))
        for place, term in enumerate(self.terms):
            if term.kind == "number":
                slot = slots[Slot("number", str(term.source))]
                offsets[place], slopes[slot, place] = self.table.unscaled(str(term.source))
            elif term.kind == "missing" and Slot("missing", str(term.source)) in slots:
                slopes[slots[Slot("missing", str(term.source))], place] = 1
            elif term.kind == "category":
                offsets[place] = means[place]
                estimated = {each.source for each in self.terms if each.column == term.column}
                values = list({*estimated, self.references[term.column]} - {None})
                known = self.table.categories[term.column]
                for value, code in zip(values, codes(term.column, tuple(values)), strict=True):
                    if code >= 0:
                        slot = slots[Slot("category", term.column, known[code])]
                        slopes[slot, place] = (1 if value == term.source else 0) - means[place]
        return slopes, offsets


def missing_in(dataset: Dataset, rows: Array) -> dict[str, Array]:
    """By column, which of these rows lack it."""
    inputs = dataset.inputs.iloc[rows]
    return {
        column.name: (
            inputs[column.name] == ""
            if column.kind == "category"
            else inputs[column.parts].isna().any(axis=1)
        ).to_numpy()
        for column in dataset.schema.inputs
    }


def category_order(
    dataset: Dataset, values: pd.Series, wanted: str | None
) -> tuple[list[str], str]:
    """A category's values, in their declared order or else sorted, and its reference.

    By default that is the first, as in R.
    """
    name, kept = str(values.name), values.value_counts().index[:MOST_CATEGORIES].tolist()
    spellings = dataset.spellings[name]
    declared = {each: place for place, each in enumerate(dataset.declared.get(name, ()))}
    are_numbers = all(is_numeric(each) for each in kept if each)
    kept.sort(
        key=lambda each: (
            not each,
            declared.get(key(each), len(declared)),
            float(each) if are_numbers and each else 0,
            each.casefold(),
            each,
        )
    )
    reference = kept[0] if wanted is None else wanted
    if reference not in kept:
        reference = key(reference)
    if reference not in kept:
        shown = [spellings.get(each, each) for each in kept if each]
        raise RungError(
            f"The reference {wanted!r} is no value of {name!r}. {choices(str(wanted), shown)}"
        )
    return kept, reference


def _category_terms(
    dataset: Dataset, values: pd.Series, wanted: str | None
) -> tuple[list[Term], str]:
    """A category's terms and its reference."""
    name, (kept, reference) = str(values.name), category_order(dataset, values, wanted)
    spellings = dataset.spellings[name]
    terms = [
        Term(f"{name}: {spellings.get(each, each) or 'missing'}", name, "category", each)
        for each in kept
        if each != reference
    ]
    if values.nunique() > len(kept):
        terms.append(Term(f"{name}: any rarer value", name, "category", None))
    return terms, reference


def aliases(products: Array, terms: list[Term]) -> dict[int, str]:
    """Why a term adds nothing to those before it. `products` are those of the centred terms."""
    sizes = np.sqrt(products.diagonal())
    rest = products / np.outer(sizes, sizes).clip(1e-300)
    correlations, reasons = rest.copy(), {}
    for place in range(len(terms)):
        if rest[place, place] > _ALIASED:
            rest -= np.outer(rest[place], rest[place]) / rest[place, place]
        elif not sizes[place]:
            reasons[place] = "has one value only"
        else:
            kept = [each for each in range(place) if each not in reasons]
            shares = np.linalg.solve(correlations[np.ix_(kept, kept)], correlations[kept, place])
            partners = (terms[each].name for each in np.array(kept)[abs(shares) > 1e-3])
            reasons[place] = f"is collinear with {listing(map(repr, partners), 5)}"
    return reasons
