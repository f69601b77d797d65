"""Speed and scale: `tables`, `idrid`, `million`, `prepare`, `stream`, `workers` or `help`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import CEMENT, DATA, against_release, command, race, show
from PIL import Image

import rung


def prepare(scratch):
    from rung._core.threads import cores, on_all_cores
    from rung.inputs.fundus import prepare_fundus

    paths = sorted((DATA / "idrid-full-size").glob("*.jpg")) * 4
    pillow, one, every = race(
        [
            lambda: [
                Image.open(path).convert("RGB").resize((512, 512), Image.Resampling.BILINEAR)
                for path in paths
            ],
            lambda: [prepare_fundus(path, 512) for path in paths],
            lambda: on_all_cores(lambda path: prepare_fundus(path, 512), paths),
        ],
        rounds=3,
    )
    show(
        ["Against Pillow", "One core", f"{cores()} cores"],
        [["Speed-up", f"{pillow / one:.1f}x", f"{pillow / every:.1f}x"]],
    )


def cement_rows(count):
    return pd.read_csv(CEMENT).sample(count, replace=True, random_state=0)


def stream(scratch):
    rung.fit(CEMENT, "response", quiet=True).save(scratch / "model")
    rows = []
    for count in (100_000, 1_000_000):
        cement_rows(count).to_csv(scratch / "rows.csv", index=False)
        run = command(
            "predict", scratch / "model", scratch / "rows.csv", "--out", scratch / f"{count}.csv"
        )
        rows.append([run["rows"], round(run["seconds"]), round(run["megabytes"])])
    show(["Rows", "Seconds", "Peak MB"], rows)


def workers(scratch):
    """The default study of six methods. Further arguments, such as --methods, are passed on."""
    study = ["compare", CEMENT, "--target", "response", "--seeds", 5, *sys.argv[2:]]
    one, two = (
        command(*study, "--workers", count, "--out", scratch / str(count)) for count in (1, 2)
    )
    assert one["runs"] == two["runs"]
    show(
        ["One worker, s", "Two workers, s", "Speed-up"],
        [[round(one["seconds"]), round(two["seconds"]), f"{one['seconds'] / two['seconds']:.2f}x"]],
    )


def tables(scratch):
    """Whole commands, from their start to the report or the prediction."""
    suite = DATA / "tables/suite"
    pd.read_csv(suite / "skill.csv")[:3000].to_csv(scratch / "skill.csv", index=False)
    pd.read_csv(CEMENT)[:1].to_csv(scratch / "row.csv", index=False)
    files = {
        "automobile": suite / "automobile.csv",
        "cement": CEMENT,
        "skill": scratch / "skill.csv",
    }
    fits = {
        name: ["fit", path, "--target", "response", "--out", f"{{out}}/{name}", "--overwrite"]
        for name, path in files.items()
    }
    against_release({**fits, "one row": ["predict", "{out}/cement", scratch / "row.csv"]})


def idrid(scratch):
    """The first fit, so run this before any script that fills the cache."""
    arguments = ["fit", DATA / "idrid", "--optimize", "amae", "--out", "{out}/idrid", "--overwrite"]
    against_release({"idrid": arguments})


def million(scratch):
    cement_rows(1_000_000).to_csv(scratch / "rows.csv", index=False)
    run = command("fit", scratch / "rows.csv", "--target", "response", "--out", scratch / "run")
    show(["Rows", "Peak MB"], [[run["data"]["rows"], round(run["megabytes"])]])


def start_up(scratch):
    lines = [[sys.executable, "-m", "rung", "--help"], [sys.executable, "-c", "import torch"]]
    mine, theirs = race(
        [lambda line=line: subprocess.run(line, check=True, capture_output=True) for line in lines],
        rounds=5,
    )
    show(["rung --help, s", "import torch, s", "Ratio"], [[mine, theirs, mine / theirs]])


with tempfile.TemporaryDirectory() as name:
    {
        "prepare": prepare,
        "stream": stream,
        "workers": workers,
        "tables": tables,
        "idrid": idrid,
        "million": million,
        "help": start_up,
    }[sys.argv[1]](Path(name))
