"""Arrays, paths and NaN as the types that JSON has."""

import math
from pathlib import Path
from typing import Any


def jsonable(value: Any) -> Any:
    """Plain JSON types, with NaN as null."""
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
