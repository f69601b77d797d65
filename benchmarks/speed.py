"""Speed and scale: `prepare`, `stream`, `workers`, `onnx`, `report` or `help`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import CEMENT, DATA, OUT, command, race, show
from PIL import Image

import rung


def prepare(scratch):
    from rung.inputs.fundus import prepare_fundus
    from rung.reading.pictures import cores, on_all_cores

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
    rung.fit(CEMENT, "response", folds=1, epochs=5, quiet=True).save(scratch / "model")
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


def onnx(scratch):
    """Uses the models that tables.py official, idrid.py and text.py sst5 leave behind."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    import torch

    from rung.model.storage import read

    rows = []
    for name, batch in (("fireman", 1), ("fireman", 1024), ("sst5", 16), ("idrid-0", 1)):
        path = scratch / f"{name}.onnx"
        if not path.exists():
            rung.load(OUT / name).export(path)
        description, source, network = read(OUT / name)
        session = onnxruntime.InferenceSession(path)
        tensors = dict(zip(source.tensor_names, source.probe(batch), strict=True))
        arrays = {each.name: tensors[each.name].numpy() for each in session.get_inputs()}

        def by_torch(decider=description.decisions, network=network, tensors=tensors):
            with torch.no_grad():
                return decider.decide(network(*tensors.values()).numpy())

        def by_onnx(session=session, arrays=arrays):
            return session.run(None, arrays)

        # Not in turns, since each runtime's idle threads spin for a while and slow the other.
        theirs, mine = (
            race([each], rounds=5, calls=1 if name == "idrid-0" else 20)[0]
            for each in (by_torch, by_onnx)
        )
        expected, (probs, grades, *_) = by_torch(), by_onnx()
        rows.append(
            [
                name,
                batch,
                f"{1000 * theirs:.2f}",
                f"{1000 * mine:.2f}",
                f"{theirs / mine:.1f}x",
                f"{np.abs(probs - expected.probs).max():.0e}",
                (grades == expected.grades).all(),
            ]
        )
    show(
        [
            "Model",
            "Batch",
            "PyTorch, ms",
            "ONNX, ms",
            "Speed-up",
            "Largest difference",
            "Same grades",
        ],
        rows,
    )


def report(scratch):
    rows = []
    for data, settings in (
        (CEMENT, {"epochs": 5}),
        (cement_rows(1_000_000), {"encoder": "mlp", "epochs": 1}),
    ):
        folder, start = scratch / str(len(rows)), time.perf_counter()
        results = rung.fit(data, "response", out=folder, quiet=True, **settings).results
        extra = time.perf_counter() - start - results["seconds"]
        rows.append(
            [
                results["data"]["rows"],
                f"{extra:.1f}",
                f"{(folder / 'report.html').stat().st_size / 1e6:.2f}",
            ]
        )
    show(["Rows", "Seconds outside training", "Report, MB"], rows)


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
        "onnx": onnx,
        "report": report,
        "help": start_up,
    }[sys.argv[1]](Path(name))
