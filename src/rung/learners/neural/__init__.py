"""The network learner and the pretrained encoders. No other learner needs torch."""

from rung._errors import require
from rung._notebook import before_importing_tqdm

require("lightning", "torch", "transformers")
before_importing_tqdm()
