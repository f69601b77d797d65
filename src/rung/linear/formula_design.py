"""A formula on a table: its rows, its terms' columns, and its groups."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from rung._core.arrays import Array, namespace, product
from rung._core.errors import RungError, listing
from rung.data.dataset import Dataset
from rung.inputs.table import MOST_CATEGORIES, TableInput
from rung.linear.bases import (
    Columns,
    FittedBasis,
    as_matrix,
    evaluated,
    fitted_basis,
)
from rung.linear.design import MOST_TERMS, Design, Term, category_order, missing_in
from rung.linear.formula import Expression, Factor, Formula


class Layout(BaseModel):
    """How the columns of a table become those of the terms. It is saved with the model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    bases: tuple[FittedBasis, ...]
    products: tuple[tuple[int, ...], ...]  # For each term, the places of the bases it multiplies.

    def _blocks(self, columns: Columns) -> list[Any]:
        """Ones, and then each term's columns, in which the first factor varies fastest."""
        anything = next(iter(columns.values()))
        xp = namespace(anything)
        used = sorted({place for each in self.products for place in each})
        found = {place: self.bases[place].of(columns) for place in used}
        blocks = [xp.ones_like(xp.astype(anything, xp.float64))]
        for first, *others in self.products:
            block = found[first]
            for other in others:
                parts = range(len(self.bases[other].matrix[0]))
                block = xp.concat([block * found[other][:, at : at + 1] for at in parts], axis=1)
            blocks.append(block)
        return blocks

    def values(self, columns: Columns) -> Array:
        return np.hstack(self._blocks(columns))[:, 1:]

    def times(self, columns: Columns, coefficients: Array) -> Any:
        """The terms times these coefficients, whose first row is added as it is."""
        blocks = self._blocks(columns)
        xp = namespace(blocks[0])
        return product(xp.concat(blocks, axis=1), xp.asarray(np.ascontiguousarray(coefficients)))


class Grouping(NamedTuple):
    """The groups of one random intercept."""

    name: str
    columns: tuple[str, ...]

    def keys(self, columns: Columns, table: TableInput) -> Any:
        """A number for each combination of values. An unknown value makes one that no group has."""
        keys = columns[self.columns[0]] + 1
        for name in self.columns[1:]:
            keys = keys * (len(table.categories[name]) + 1) + columns[name] + 1
        return keys


@dataclass(frozen=True)
class FormulaDesign(Design):
    """`Term.column` is here the formula's term, such as `drug:week`, to which a column belongs."""

    layout: Layout
    factors: dict[str, tuple[Factor, ...]]  # By term.
    groupings: tuple[Grouping, ...]
    scale_layout: Layout

    def columns_of(self, inputs: pd.DataFrame) -> Columns:
        return columns_of(self.table, inputs)

    def values_of(self, inputs: pd.DataFrame) -> Array:
        return self.layout.values(self.columns_of(inputs))

    def restricted_to(self, labels: Collection[str]) -> tuple[Array, Self]:
        places, design = super().restricted_to(labels)
        pairs = zip(self.factors, self.layout.products, strict=True)
        products = tuple(own for label, own in pairs if label in labels)
        return places, replace(design, layout=self.layout.model_copy(update={"products": products}))

    def scale_values_of(self, inputs: pd.DataFrame) -> Array:
        return self.scale_layout.values(self.columns_of(inputs))

    def parts_of_terms(self) -> dict[str, tuple[Factor, ...]]:
        return self.factors


def columns_of(table: TableInput, inputs: pd.DataFrame) -> Columns:
    """The inputs in full precision. A missing number is the median, as in a prediction."""
    found = {}
    for name, values in inputs.items():
        if name in table.categories:
            found[name] = table.codes(name, values)
        else:
            found[name] = values.fillna(table.unscaled(name)[0]).to_numpy(float)
    return {name: each[:, None] for name, each in found.items()}


def design_of(
    text: str,
    formula: Formula,
    scale: Sequence[str],
    dataset: Dataset,
    table: TableInput,
    rows: Array,
    references: Mapping[str, str],
) -> FormulaDesign:
    """Rows with a missing value are left out, as in R."""
    schema = dataset.schema
    if unfit := [
        each.name for each in schema.inputs if each.kind not in ("number", "date", "category")
    ]:
        raise RungError(
            f"A formula takes numbers, dates and categories, and {unfit[0]!r} is none. If it has a "
            "few values, write it within C()."
        )
    missing = missing_in(dataset, rows)
    incomplete = {name: int(each.sum()) for name, each in missing.items() if each.any()}
    kept = rows[~np.any(list(missing.values()), axis=0)]
    if not len(kept):
        raise RungError(
            f"Every row lacks a value of {listing(map(repr, incomplete))}. Leave one out."
        )

    names = {name: schema.input_named(name, "--formula") for name in (*formula.columns, *scale)}
    wanted = {
        schema.input_named(name, "reference", "category"): x for name, x in references.items()
    }
    builder = _Builder(dataset, table, rows, kept, names, wanted)
    layout, terms, factors = builder.built(formula.terms)
    by_scale = [
        (Factor(name, Expression(kind="column", column=name)),) for name in dict.fromkeys(scale)
    ]
    scale_layout, scale_terms, _ = builder.built(by_scale)
    own = [tuple(names[name] for name in each) for each in formula.groupings]
    groupings = tuple(Grouping(":".join(each), each) for each in own)
    if any(prod(len(table.categories[name]) + 1 for name in each) > 2**62 for each in own):
        raise RungError("A random intercept joins too many columns. Make one column of its groups.")
    return FormulaDesign(
        *(dataset, table, kept, terms, builder.references, incomplete, len(rows)),
        *(layout, factors, groupings, scale_layout),
        formula=text,
        scale_terms=scale_terms,
    )


def _keeps_reference(
    factor: Factor, term: Sequence[Factor], earlier: Sequence[frozenset[Factor]]
) -> bool:
    """As in R, a category does so unless an earlier term holds all the rest of its own."""
    rest = frozenset(term) - {factor}
    return factor.basis == "category" and not any(rest <= other for other in earlier)


class _Coded(NamedTuple):
    basis: FittedBasis
    names: list[str]  # Of its columns, where the factor is a term alone.
    short_names: list[str]  # Within an interaction.


class _Builder:
    def __init__(
        self,
        dataset: Dataset,
        table: TableInput,
        offered: Array,
        rows: Array,
        names: dict[str, str],
        wanted: dict[str, str],
    ) -> None:
        """`rows` are those of the `offered` that are complete."""
        self.dataset = dataset
        self.table = table
        self.offered = dataset.inputs.iloc[offered]
        self.rows = rows
        self.names = names
        self.wanted = wanted
        self.columns = columns_of(table, dataset.inputs.iloc[rows])
        self.references: dict[str, str] = {}

    def built(
        self, terms: Sequence[tuple[Factor, ...]]
    ) -> tuple[Layout, list[Term], dict[str, tuple[Factor, ...]]]:
        factors = {}
        for term in terms:
            own = tuple(map(self._resolved, term))
            factors[":".join(each.label for each in own)] = own
        earlier: list[frozenset[Factor]] = [frozenset()]
        coded: dict[tuple[Factor, bool], _Coded] = {}
        products, found = [], list[Term]()
        for label, own in factors.items():
            keys = [(factor, _keeps_reference(factor, own, earlier)) for factor in own]
            earlier.append(frozenset(own))
            coded |= {each: self._coded(*each) for each in keys if each not in coded}
            products.append(tuple(map(list(coded).index, keys)))
            names = (
                [coded[each].short_names for each in keys] if keys[1:] else [coded[keys[0]].names]
            )
            if len(found) + prod(map(len, names)) > MOST_TERMS:
                raise RungError(
                    f"With {label}, the formula has over {MOST_TERMS} columns. Simplify it."
                )
            kind: Any = "category" if all(each.basis == "category" for each in own) else "number"
            found += [
                Term(":".join(each[::-1]), label, kind, None)
                for each in itertools.product(*names[::-1])
            ]
        layout = Layout(
            bases=tuple(each.basis for each in coded.values()), products=tuple(products)
        )
        return layout, found, factors

    def _resolved(self, factor: Factor) -> Factor:
        """The factor with its columns' own spellings, and as a category if its column is one."""
        expression = factor.expression.renamed(self.names)
        categories = [name for name in expression.columns if name in self.table.categories]
        if expression.kind == "column" and factor.basis in ("plain", "category"):
            basis = "category" if categories else "plain"
            if factor.reference is not None:
                self.wanted[expression.column] = factor.reference
            return Factor(expression.column, expression, basis)  # type: ignore[arg-type]
        if categories:
            raise RungError(
                f"{factor.label} needs numbers, and {categories[0]!r} is read as categories. A "
                "column is that throughout if it has words, or is within C() or a random intercept."
            )
        return factor._replace(expression=expression)

    def _coded(self, factor: Factor, keeps_reference: bool) -> _Coded:
        if factor.basis == "category":
            return self._category(factor, keeps_reference)
        values = evaluated(factor.expression, self.columns, np)[:, 0]
        if not (is_sound := np.abs(values) < 1e100).all():
            row = self.rows[is_sound.argmin()]
            cells = (
                f"{x} is {self.dataset.inputs[x].iat[row]:g}" for x in factor.expression.columns
            )
            raise RungError(
                f"{factor.label} is not a finite number for {self.dataset.ids.name} "
                f"{self.dataset.ids.iat[row]}, where {listing(cells)}. Shift it, as in log(x + 1)."
            )
        # As in R, a basis rests on every row that has its columns, whatever else that lacks.
        has_them = self.offered.filter(factor.expression.columns).dropna()
        values = evaluated(factor.expression, columns_of(self.table, has_them), np)[:, 0]
        basis = fitted_basis(factor, values[np.abs(values) < 1e100])
        width = len(basis.matrix[0])
        names = (
            [f"{factor.label}[{at + 1}]" for at in range(width)] if width > 1 else [factor.label]
        )
        return _Coded(basis, names, names)

    def _category(self, factor: Factor, keeps_reference: bool) -> _Coded:
        name, known = factor.label, self.table.categories[factor.label]
        values = self.dataset.inputs[name].iloc[self.rows]
        is_known = self.table.codes(name, values) >= 0
        if not 2 <= values.nunique() <= MOST_CATEGORIES or not is_known.all():
            remedy = "Leave it out." if values.nunique() < 2 else f"Try (1 | {name})."
            raise RungError(
                f"A category in a formula needs 2 to {MOST_CATEGORIES} values, and {name!r} has "
                f"{values.nunique()}. {remedy}"
            )
        order, self.references[name] = category_order(self.dataset, values, self.wanted.get(name))
        coded = [each for each in order if keeps_reference or each != self.references[name]]
        # A value that training lacked, which is the first row, gets the mean effect.
        mean = [float((values == each).mean()) for each in coded]
        by_code = dict(zip(self.table.codes(name, pd.Series(order)), order, strict=True))
        rows = [
            np.equal(coded, by_code[code]) if code in by_code else mean
            for code in range(-1, len(known))
        ]
        basis = FittedBasis(
            kind="category", expression=factor.expression, matrix=as_matrix(np.array(rows, float))
        )
        spelt = [self.dataset.spellings[name].get(each, each) for each in coded]
        return _Coded(basis, [f"{name}: {x}" for x in spelt], [f"{name}[{x}]" for x in spelt])
