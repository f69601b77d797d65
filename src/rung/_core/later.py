"""A value that is computed when it is first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Later:
    compute: Callable[[], Any] | None
    result: Any = None

    def value(self) -> Any:
        if self.compute:
            self.result, self.compute = self.compute(), None  # Which lets go of all that it held.
        return self.result
