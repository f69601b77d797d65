"""Fine-tuning on IDRiD: ResNet-18 with exp-mse, then the paper's ResNet-50 protocol.

python benchmarks/resnet.py small
python benchmarks/resnet.py short    # dr-paper, cut to what a CPU can do
python benchmarks/resnet.py full     # dr-paper as published; needs a GPU
"""

import sys

from common import DATA, OUT, fitted, show

import rung

if sys.argv[1] == "small":
    flags = "--encoder resnet18 --tune full --method exp-mse --optimize qwk --epochs 10"
    run = fitted("resnet18", DATA / "idrid", *flags.split())
    show([*run["test"], "seconds"], [[*run["test"].values(), round(run["seconds"])]])
else:
    cut = {"methods": ["ce", "exp-mse"], "seeds": 1, "epochs": 2} if sys.argv[1] == "short" else {}
    folder = OUT / f"dr-paper-{sys.argv[1]}"
    rung.compare(DATA / "idrid", preset="dr-paper", out=folder, resume=True, **cut)
    print((folder / "tables/results.md").read_text())
