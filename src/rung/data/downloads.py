"""Files that the grading page wrote: the user's columns, a person's grades, and a model's."""

import re

_CHECKED = "checked_"  # Before the name of the labels, where the file had labels already.


def model_columns(names: list[str]) -> list[str]:
    """Those from `prediction` to `doubt`, of one target or of several.

    They have a prefix if the user's had such a name, or if they are one of several targets'.
    """
    found: list[str] = []
    for first in (name for name in names if name.endswith("prediction")):
        prefix = first.removesuffix("prediction")
        last = f"{prefix}doubt"
        own = names[names.index(first) : names.index(last) + 1] if last in names else []
        if own[1:2] == [f"{prefix}expected"] and own[2].startswith(f"{prefix}p_"):
            found += own
    return found


def label_versions(names: list[str], target: str) -> list[str]:
    """The labels' column and each checked one, the latest last. Any other file has none."""

    def plain(name: str) -> str:
        return re.sub(f"^({_CHECKED})+", "", name.lower())

    found = [name for name in names if plain(name) == plain(target)] if model_columns(names) else []
    return sorted(found, key=len)
