"""Calibration is fitted on single folds and applied to their average. What does that cost?

A second calibration is fitted on the test rows. A sharpness of 1 there means that the first was
right, and one above 1 that it left the model underconfident.
"""

import numpy as np
from common import remembered, show
from sklearn.model_selection import train_test_split
from tables import LABEL, sets

import rung
from rung.decisions.calibration import fit_calibration


def measured(frame, learner):
    train, test = train_test_split(frame, test_size=0.5, random_state=200)
    lowest = frame[LABEL].min()
    levels = range(lowest, frame[LABEL].max() + 1)
    model = rung.fit(train, LABEL, order=levels, learner=learner, test_share=0, quiet=True)
    probs, true = model.predict_proba(test), test[LABEL].to_numpy() - lowest
    ideal = fit_calibration(probs, true, keep_shape=True)
    return ideal.sharpness, rung.metrics.nll(true, probs) - rung.metrics.nll(
        true, ideal.apply(probs)
    )


frames = {
    name: frame for name, frame in sets().items() if name in ("cement", "wine", "stock", "ERA")
}
rows = [
    [
        name,
        *np.ravel(
            [
                remembered(f"calibration/{name} {learner}", measured, frame, learner)
                for learner in (None, "network")
            ]
        ).tolist(),
    ]
    for name, frame in frames.items()
]
show(["", "Default: sharpness", "NLL lost", "Network: sharpness", "NLL lost"], rows)
