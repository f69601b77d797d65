"""The network learner and the pretrained encoders. No other learner needs torch."""

from rung._core.errors import require
from rung._core.notebook import before_importing_tqdm

require("lightning", "torch", "transformers")
before_importing_tqdm()
