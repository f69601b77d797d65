"""Reproductions: `corn-paper` on Fireman, `corn-talk` on cement, `ten-methods` on IDRiD."""

import os
import sys

from common import CEMENT, DATA, FIREMAN, OUT, show, spread

import rung

name = sys.argv[1]
into = {"out": OUT / name, "resume": True, "workers": int(sys.argv[2]) if sys.argv[2:] else None}
if name == "ten-methods":
    os.environ["RUNG_CACHE"] = str(OUT / "cache")
    methods = (
        "ce,oe,binomial,unimodal-net,lp,wu-wass,mean-variance,exp-mse,exp-mse:power=1,coral,corn"
    )
    study = rung.compare(
        DATA / "idrid", methods=methods, seeds=5, trials=6, optimize="amae", **into
    )
    for table in ("results", "rules", "differences"):
        print((OUT / name / f"tables/{table}.md").read_text())
    print(study["sets"]["IDRiD"]["verdict"], "Winner on validation data:", study["winner"])
    sys.exit()

if name == "corn-paper":
    study = rung.compare(
        FIREMAN["train"],
        "response",
        valid=FIREMAN["valid"],
        test=FIREMAN["test"],
        preset=name,
        seeds=3,
        **into,
    )
else:
    study = rung.compare(CEMENT, "response", preset=name, seeds=5, **into)
rows = [
    [
        method,
        *(
            spread([run["test"][key] for run in study["runs"] if run["method"] == method])
            for key in ("mae", "rmse")
        ),
    ]
    for method in study["methods"]
]
show(["", "Test MAE", "RMSE"], rows)
