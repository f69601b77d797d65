"""Reproductions: `corn-paper` and `free-coral` on Fireman, `corn-talk`, `ten-methods` on IDRiD."""

import sys

import torch
from common import CEMENT, DATA, FIREMAN, OUT, show, spread

import rung
from rung.methods.functional import coral_loss, coral_probs


@rung.methods.register("free-coral")
class FreeCoral(rung.methods.Method):
    """CORAL as its authors' script has it, with free biases that start at zero."""

    def __init__(self, in_features, num_classes):
        super().__init__(in_features, num_classes, 1)
        self.linear.bias = None
        self.biases = torch.nn.Parameter(torch.zeros(num_classes - 1))

    def forward(self, features):
        return super().forward(features) + self.biases

    def loss(self, outputs, target, **weighting):
        return coral_loss(outputs, target, **weighting)

    def probs(self, outputs):
        return coral_probs(outputs)


name = sys.argv[1]
into = {"out": OUT / name, "resume": True, "workers": int(sys.argv[2]) if sys.argv[2:] else None}
if name == "ten-methods":
    methods = (
        "ce,oe,binomial,unimodal-net,lp,wu-wass,mean-variance,exp-mse,exp-mse:power=1,coral,corn"
    )
    study = rung.compare(DATA / "idrid", methods=methods, seeds=3, optimize="amae", **into)
    for table in ("results", "rules", "differences"):
        print((OUT / name / f"tables/{table}.md").read_text())
    print(study["sets"]["IDRiD"]["verdict"], "Winner on validation data:", study["winner"])
    sys.exit()

if name in ("corn-paper", "free-coral"):
    as_coral = {"methods": [name], "hidden": [300, 200], "batch_size": 64, "seeds": 2}
    study = rung.compare(
        FIREMAN["train"],
        "response",
        valid=FIREMAN["valid"],
        test=FIREMAN["test"],
        preset="corn-paper",
        **(as_coral if name == "free-coral" else {"seeds": 3}),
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
