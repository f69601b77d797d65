"""The part of an evaluation that `--by` adds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rung.evaluation.subgroups import Graded, bias_of, by_subgroup


def with_subgroups(
    result: dict[str, Any], graded: Graded, subgroups: Mapping[str, pd.Categorical]
) -> dict[str, Any]:
    """The evaluation with `by`, and with the `bias` of all rows to hold the subgroups' against."""
    if not subgroups:
        return result
    masks = {
        column: {str(each.categories[code]): each.codes == code for code in np.unique(each.codes)}
        for column, each in subgroups.items()
    }
    bias, interval = bias_of(graded)
    return result | {
        "metrics": result["metrics"] | {"bias": bias},
        "intervals": result["intervals"] | {"bias": interval},
        "by": by_subgroup(graded, masks),
    }
