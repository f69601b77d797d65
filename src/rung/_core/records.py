"""What the records of an audit, a run and a study share."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from rung._core.jsonable import jsonable

Metrics = dict[str, float | None]  # None, or NaN, where a metric is undefined.


class Record(BaseModel):
    """A result that is saved as JSON. Its fields are the keys, and are never renamed or removed."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def as_json(self) -> Any:
        """A dictionary of plain values."""
        return jsonable(self.model_dump())
