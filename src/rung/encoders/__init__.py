"""Networks that turn inputs into features: their recipes, their weights and their cache."""

from rung._core.errors import require
from rung._core.notebook import before_importing_tqdm

require("lightning", "torch", "transformers")
before_importing_tqdm()
