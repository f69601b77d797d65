"""A column's kind and how it is written, as training settled them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from rung.reading.vectors import MOST_NUMBERS


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Literal[
        "number", "category", "date", "vector", "text", "image", "identifier", "empty", "unreadable"
    ]
    convention: str | None = None  # The decimal mark or date order seen in training.
    width: int | None = Field(None, ge=1, le=MOST_NUMBERS)  # Of a vector.
    # These two tell how likely `2.053` is to mean 2053.
    is_coarse: bool | None = None  # With two decimals at most.
    has_thousands: bool | None = None
    percent: Literal["points", "share"] | None = None  # Whether 12% is 12 or 0.12.
    first_year: int | None = None  # Of the hundred that two digits can mean.
    distinct: tuple[str, ...] = ()  # Categories that are matched by their exact spelling.
    # The category that a statistics file stores as each code; None where numbers are categories.
    codes: dict[str, str] | None = {}
    is_grouping: bool = False  # Of a random intercept. All its values are kept, and new ones usual.

    @property
    def parts(self) -> list[str]:
        """The names under which it is read: one, or one per number of a vector."""
        return [f"{self.name}[{i}]" for i in range(self.width)] if self.width else [self.name]
