"""The retinopathy paper's protocol on IDRiD: ResNet-50 for 100 epochs.

python benchmarks/dr_paper.py run METHOD [PRECISION]   # seed 0, under release 1.0; hours on a CPU
"""

import sys

from common import DATA, KEPT, RELEASE, command, release_source

PROTOCOL = (DATA / "idrid", "--preset", "dr-paper")


def run(method, precision="32"):
    folder = KEPT / RELEASE / f"dr-paper {method} {precision}"
    flags = ["--methods", method, "--seeds", 1, "--workers", 1, "--precision", precision]
    command(
        "compare", *PROTOCOL, *flags, "--out", folder, "--resume", PYTHONPATH=str(release_source())
    )


if __name__ == "__main__":
    {"run": run}[sys.argv[1]](*sys.argv[2:])
