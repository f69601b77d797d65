"""The learners by name. The network is apart, since importing it takes seconds."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from rung._core.errors import RungError
from rung.learners.base import Learner
from rung.learners.boosting import Boosting
from rung.learners.forest import Forest
from rung.learners.linear import Linear
from rung.learners.pool import Pool
from rung.learners.ridge import Ridge

NETWORK, TFIDF = "network", "tfidf"
LEARNERS: dict[str, type[Learner]] = {
    "boosting": Boosting,
    "forest": Forest,
    "ridge": Ridge,
    "linear": Linear,
    "pool": Pool,
}


def create(name: str, options: Mapping[str, Any]) -> Learner:
    """The learner, with those of the options that are its own."""
    kind = LEARNERS[name]
    try:
        return kind(**{key: value for key, value in options.items() if key in kind.model_fields})
    except ValidationError as error:
        problem = error.errors()[0]
        raise RungError(
            f"The option {problem['loc'][0]} cannot be {problem['input']!r}: {problem['msg']}."
        ) from None
