"""A prediction as the page takes it: in fields, with each level as its place on the scale."""

from typing import Any, NamedTuple

from rung.data.downloads import GRADED_ON
from rung.grading.parts import Parts
from rung.grading.predictions import DECIMALS
from rung.grading.stack import image_inputs
from rung.grading.target import Target
from rung.grading.text_reasons import Reason
from rung.review.reviewer import count_strange

Record = dict[str, Any]

DETAILS = " details"  # No column's name starts with a space.


class Details(NamedTuple):
    """What is worked out only for a row that is explained."""

    reasons: list[list[Reason]]  # For each target.
    numbers: dict[str, float]  # As they were read.


class PageResults:
    def __init__(self, parts: Parts, names: list[str]) -> None:
        self._targets = list(zip(parts.prefixes, parts.targets, strict=True))
        last = f"{parts.prefixes[-1]}doubt"
        # Those of a download. `rung fit` knows all up to the last `doubt` as the model's.
        own = [GRADED_ON] if image_inputs(parts) else []
        self.columns = [*(name for name in names if name != last), *own, last]

    def result(self, record: Record) -> Record:
        details: Details | None = record.get(DETAILS)
        error = record.get("error") or ""
        review = record.get("review") or ""
        reasons = details.reasons if details else [None] * len(self._targets)
        numbers = details.numbers if details else {}
        grades = (
            _grade(record, prefix, target, own)
            for (prefix, target), own in zip(self._targets, reasons, strict=True)
        )
        return {
            "error": error,
            "review": review,
            "isStrange": bool(count_strange([review])),
            "refer": bool(record.get("refer")),
            "grades": [] if error else list(grades),
            "cells": [_rounded(record.get(name)) for name in self.columns],
            "numbers": {name: value for name, value in numbers.items() if value == value},
            "pictures": record.get("pictures", []),
        }


def _grade(record: Record, prefix: str, target: Target, reasons: list[Reason] | None) -> Record:
    levels = list(target.scale.levels)
    ends = [record[prefix + name] for name in ("lower", "upper") if prefix + name in record]
    return {
        "level": levels.index(record[f"{prefix}prediction"]),
        "expected": record[f"{prefix}expected"],
        "chances": [_rounded(record[f"{prefix}p_{level}"]) for level in levels],
        "range": list(map(levels.index, ends)),
        "doubt": record[f"{prefix}doubt"],
        "reasons": None if reasons is None else [[name, float(size)] for name, size in reasons],
    }


def _rounded(value: Any) -> Any:
    return round(value, DECIMALS) if isinstance(value, float) else value
