"""`rung predict` on folders of Parquet parts and of images: time, memory, workers and kills.

    python benchmarks/large_jobs.py rows [MILLIONS ...]
    python benchmarks/large_jobs.py images
    python benchmarks/large_jobs.py kills

Each worker has one core, and so has "the model alone": `predict_proba` of the same rows, which are
in memory already. A job's time is that of the whole command. Its memory is that of its largest
process. The models are quick ones, beside which any other work weighs the most.
"""

import compileall
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import KEPT, OUT, command, processor, remembered, show
from large_tables import LABEL, million
from threadpoolctl import threadpool_limits

import rung

ROWS_OF_A_PART = 250_000
IMAGES = 5000


def table_model(name="quick"):
    if not (OUT / name).exists():
        settings = {"quick": {"effort": "quick"}, "linear": {"learner": "linear"}}[name]
        rung.fit(million()[:20_000], LABEL, coverage=0.9, quiet=True, **settings).save(OUT / name)
    return OUT / name


def parts(millions):
    """Twelve numbers and three categories. Noise keeps any two rows apart."""
    folder = KEPT / f"parts-{millions}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rows = million().drop(columns=LABEL)
        numbers = rows.select_dtypes("number").columns
        for place in range(millions * 10**6 // ROWS_OF_A_PART):
            generator = np.random.default_rng(place)
            part = rows.sample(ROWS_OF_A_PART, random_state=place, ignore_index=True)
            part[numbers] *= generator.normal(1, 0.001, (len(part), len(numbers)))
            part.to_parquet(folder / f"part-{place:05}.parquet")
        (folder / "_SUCCESS").touch()
    return folder


def model_alone(saved, folder):
    model = rung.load(saved)
    seconds = 0
    with threadpool_limits(1):
        for file in sorted(folder.glob("*.parquet")):
            frame = pd.read_parquet(file)
            start = time.perf_counter()
            model.predict_proba(frame)
            seconds += time.perf_counter() - start
    return seconds


def job(model, data, name, workers):
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        flags = ("--out", Path(scratch, name), "--workers", workers)
        found = command("predict", model, data, *flags, RUNG_CACHE=str(cache))
        assert not cache.exists()
    return [found["seconds"], found["megabytes"]]


def by_workers(title, *arguments):
    one, two = (remembered(f"large jobs/{title} {n}", job, *arguments, n) for n in (1, 2))
    return [one[0], two[0], one[0] / two[0], max(one[1], two[1])]


HEADER = ["One worker, seconds", "Two", "Times as quick", "Megabytes"]


def rows(*sizes):
    found = []
    for millions in map(int, sizes or (2, 20)):
        for name in ("quick", "linear"):
            title = f"{name} {millions}"
            arguments = table_model(name), parts(millions)
            alone = remembered(f"large jobs/{title} alone", model_alone, *arguments)
            timed = by_workers(title, *arguments, "graded")
            found.append([name, millions, *timed, alone, timed[0] / alone])
            print(*found[-1], file=sys.stderr)
    show(["Model", "Millions of rows", *HEADER, "The model alone", "One worker over that"], found)


def images():
    from image_speed import write_faces

    folder = KEPT / f"faces-{IMAGES}"
    if not folder.exists():
        write_faces(IMAGES, folder)
    if not (OUT / "faces").exists():
        with tempfile.TemporaryDirectory() as scratch:
            write_faces(500, scratch)
            rung.fit(scratch, effort="quick", quiet=True).save(OUT / "faces")
    show(["Images", *HEADER], [[IMAGES, *by_workers("faces", OUT / "faces", folder, "out.csv")]])


def kills():
    """Kill a worker and later the job, resume it, and compare the result with a calm one."""
    data = parts(2)
    with tempfile.TemporaryDirectory() as scratch:
        out, calm = Path(scratch, "graded"), Path(scratch, "calm")
        arguments = ["predict", table_model(), data, "--out", out, "--workers", "2"]
        process = subprocess.Popen([sys.executable, "-m", "rung", *arguments])

        def wait_for(count):
            while len(list(out.glob("*.parquet"))) < count:
                assert process.poll() is None
                time.sleep(0.01)
            time.sleep(0.5)  # So that the next parts are half written.

        wait_for(2)
        children = psutil.Process(process.pid).children()
        os.kill(max(children, key=lambda each: each.memory_info().rss).pid, signal.SIGKILL)
        wait_for(5)
        process.kill()
        process.wait()
        before = {path: path.stat().st_mtime_ns for path in out.glob("*.parquet")}
        command(*arguments, "--resume")
        command("predict", table_model(), data, "--out", calm)
        found, wanted = map(pd.read_parquet, (out, calm))
        kept = sum(path.stat().st_mtime_ns == before[path] for path in before)
    show(
        ["Parts at the kill", "Kept", "Rows", "Different rows", "Equal to one process"],
        [[len(before), kept, len(found), found["row"].nunique(), found.equals(wanted)]],
    )


if __name__ == "__main__":
    compileall.compile_dir(Path(rung.__file__).parent, quiet=1)  # As an installation does.
    {"rows": rows, "images": images, "kills": kills}[sys.argv[1]](*sys.argv[2:])
    print(processor())
