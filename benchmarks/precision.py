"""A model that was fitted in bfloat16, graded in that and in float32. It needs such a processor.

It is fitted on every second training knee, with promises, and grades the 700 test knees.
"""

import tempfile
from pathlib import Path

import images
import pandas as pd
from common import command, processor, show

WITHOUT_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE"}

with tempfile.TemporaryDirectory() as scratch:
    run, test, graded = (Path(scratch, name) for name in ("run", "test.csv", "graded.csv"))
    images.knees("test").to_csv(test, index=False)
    model = images.fit("knee", images.knees("train")[::2], test_share=0, coverage=0.8, refer=2)
    model.save(run)
    rows, grades = [], []
    for name, environment in (("bfloat16", {}), ("float32", WITHOUT_BFLOAT16)):
        command("predict", run, test, "--out", graded, **environment)
        table = pd.read_csv(graded)
        true = pd.read_csv(test)["grade"]
        coverage = true.between(table["lower"], table["upper"]).mean()
        error = (table["prediction"] - true).abs().mean()
        rows.append([name, error, coverage, table["refer"][true >= 2].mean()])
        grades.append(table["prediction"])
        graded.unlink()
print(processor(), model.settings["precision"], "\n")
show(["Graded in", "MAE", "Coverage, 0.8 promised", "Sensitivity, 0.9 promised"], rows)
print(f"{(grades[0] != grades[1]).sum()} of {len(true)} grades differ.")
