"""Whether the papers' presets train as they did in the last release, in a short run of each method.

Their full runs take hours, so the figures of `papers.py` rest on this.
"""

import numpy as np
import pandas as pd
from common import CEMENT, FIREMAN, of_release, remembered, show

import rung

METHODS = ("ce", "oe", "coral", "corn")


def probabilities(preset, method):
    frame = pd.read_csv(CEMENT if preset == "corn-talk" else FIREMAN["train"])[:3000]
    model = rung.fit(frame, "response", preset=preset, method=method, epochs=5, quiet=True)
    return model.predict_proba(frame[:200]).tolist()


def largest_difference(preset, method):
    job = (f"presets/{preset} {method}", probabilities, preset, method)
    return f"{np.abs(np.subtract(of_release(*job), remembered(*job))).max():.0e}"


if __name__ == "__main__":
    rows = [
        [preset, *(largest_difference(preset, method) for method in METHODS)]
        for preset in ("corn-paper", "corn-talk")
    ]
    show(["Largest difference in probability", *METHODS], rows)
