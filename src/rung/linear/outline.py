"""What a fit is made of, without its rows. A report tells from two outlines if fits are nested."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from rung.linear.formula import Factor
from rung.linear.formula_design import FormulaDesign
from rung.linear.testing import Tester


def _digest(values: Any) -> str:
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False)
    return hashlib.sha256(hashes.to_numpy().tobytes()).hexdigest()[:16]


def _factor(factor: Factor) -> dict[str, Any]:
    return {
        "columns": sorted(set(factor.expression.columns)),
        "of": factor.expression.model_dump_json(exclude_defaults=True),
        "basis": "plain" if factor.basis in ("center", "scale") else factor.basis,
        "degree": factor.degree,
        "df": factor.df,
    }


def outline_of(tester: Tester) -> dict[str, Any]:
    fit, design = tester.fit, tester.fit.design
    dataset, order = design.dataset, fit.rows.argsort()
    rows, weights = fit.rows[order], fit.point.likelihood.weights[order] * fit.mean_weight
    relaxed = {design.terms[place].column for place in np.flatnonzero(fit.is_relaxed)}
    groupings = design.groupings if isinstance(design, FormulaDesign) else ()
    return {
        "rows": _digest({"row": rows, "level": dataset.labels[rows], "weight": weights.round(9)}),
        "columns": {
            f"{each.kind} {each.name}": _digest(dataset.inputs[each.parts].iloc[rows])
            for each in dataset.schema.inputs
        },
        "terms": [
            {"factors": list(map(_factor, factors)), "is_relaxed": name in relaxed}
            for name, factors in design.parts_of_terms().items()
        ],
        "scale": sorted({each.column for each in design.scale_terms}),
        # By their rows, since `class` and `school:class` may be the very same groups.
        "groupings": [
            _digest(dataset.inputs.iloc[rows].groupby(list(each.columns), sort=False).ngroup())
            for each in groupings
        ],
        "is_constrained": any("constraint" in each for each in fit.left_out.values()),
    }
