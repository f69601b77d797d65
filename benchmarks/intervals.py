"""Coverage of 90% intervals and the effect of calibration, over repeated splits of Fireman."""

import numpy as np
from common import fireman, remembered, show, spread
from sklearn.model_selection import train_test_split

import rung

frame = fireman()


def scored(method, seed):
    train, test = train_test_split(frame, test_size=0.2, random_state=seed)
    settings = {"encoder": "mlp", "epochs": 8, "coverage": 0.9, "seed": seed, "quiet": True}
    # Training is the same in both, so they differ by the calibration alone.
    return [
        rung.fit(train, "response", test=test, method=method, calibrate=on, **settings).results[
            "test"
        ]
        for on in (False, True)
    ]


rows = []
for method in ("corn", "exp-mse", "binomial"):
    raw, final = zip(
        *(remembered(f"intervals/{method} {seed}", scored, method, seed) for seed in range(5)),
        strict=True,
    )
    coverage = [each["coverage"] for each in final]
    rows.append(
        [
            method,
            f"{np.mean(coverage):.1%} ({min(coverage):.1%} to {max(coverage):.1%})",
            f"{np.mean([each['width'] for each in final]):.2f}",
            *(spread([each["nll"] for each in stage]) for stage in (raw, final)),
        ]
    )
show(["", "Coverage (range)", "Width", "NLL, raw", "NLL, calibrated"], rows)
