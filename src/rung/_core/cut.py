"""A cut of the scale, and the side of it that counts as a case."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Cut(NamedTuple):
    above: int  # The index of the lowest level above it.
    is_low: bool = False  # Whether the cases are the levels below it.

    def is_case(self, levels: Any) -> Any:
        return levels < self.above if self.is_low else levels >= self.above

    def side(self, probs: Any) -> Any:
        """The columns of the cases' levels."""
        return probs[:, : self.above] if self.is_low else probs[:, self.above :]

    def as_flag(self, levels: Sequence[object]) -> str:
        """As `--refer` takes it."""
        return f"<={levels[self.above - 1]}" if self.is_low else str(levels[self.above])

    def ends(self, levels: Sequence[object]) -> dict[str, object]:
        """As the results name it."""
        if self.is_low:
            return {"at_least": None, "at_most": levels[self.above - 1]}
        return {"at_least": levels[self.above]}


def cuts_of(level_count: int) -> list[Cut]:
    """Those of the high end, and then those of the low end."""
    return [Cut(above, is_low) for is_low in (False, True) for above in range(1, level_count)]


def cases_text(ends: dict[str, Any]) -> str:
    """Such as "2 or higher", from what `Cut.ends` gives."""
    if "condition" in ends:  # On several targets.
        return str(ends["condition"])
    return f"{ends['at_most']} or lower" if "at_most" in ends else f"{ends['at_least']} or higher"
