"""Spotting labels that stand for a missing value, such as 99 or "don't know"."""

import re
from itertools import pairwise, takewhile

from rung._core.errors import RungError, listing
from rung.scales.seen import Seen
from rung.scales.wordings import is_non_answer


def non_answers_at_ends(order: list[str]) -> list[str]:
    """The labels like "don't know" at either end. In the middle, such a one is a neutral level."""
    answers = [place for place, label in enumerate(order) if not is_non_answer(label)]
    return order[: answers[0]] + order[answers[-1] + 1 :] if len(answers) > 1 else []


def may_be_codes(seen: Seen, strays: list[str]) -> str:
    return (
        f"{listing(repr(seen.spelling(each)) for each in strays)} may stand for a missing value, "
        f"not a level. To skip such rows, pass {seen.skipping(strays)}."
    )


def refuse_codes(seen: Seen, strays: list[str]) -> None:
    if strays := [each for each in strays if each in seen.counts]:
        raise RungError(
            f"{seen.place(strays[0])}: {may_be_codes(seen, strays)} To keep them, list all "
            "levels with --order."
        )


def question_codes(seen: Seen, labels: dict[str, str]) -> None:
    """Name the usual missing-value codes that lie outside a run of levels, such as 9 or -7."""
    if not all(re.fullmatch(r"-?(0|[1-9]\d*)", each) for each in labels):
        return
    numbers = sorted(map(int, labels))
    low, main = [n for n in numbers if n < 0], [n for n in numbers if n >= 0]
    high = list(takewhile(_is_usual_code, main[:2:-1]))[::-1]
    main = main[: len(main) - len(high)]
    while high and high[0] == main[-1] + 1:  # 7 and 8 may just go on from 6.
        main.append(high.pop(0))
    step = max((b - a for a, b in pairwise(main)), default=1)
    if len(main) < (3 if step == 1 else 4):
        return
    high = [number for number in high if number - main[-1] >= 2 * step]
    is_apart = bool(low) and main[0] - low[0] > len(low) + 1
    is_lone = low == [-1] and (len(main) > 5 or main[0] > 0)
    if len(low) > min(4, len(main) - 1) or not (is_apart or is_lone):
        low = []
    if named := [labels[str(number)] for number in low + high]:
        far = [n for n in low + high if not main[0] - 3 <= n <= main[-1] + 3]
        if step == 1 and any(map(_is_usual_code, far)):
            refuse_codes(seen, named)
        seen.warnings.append(f"{seen.column_of(named[0])}: {may_be_codes(seen, named)}")


def _is_usual_code(number: int) -> bool:
    return bool(re.fullmatch(r"[789]|9+\d|([678])\1+", str(abs(number))))
