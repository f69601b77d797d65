"""What the benchmarks share. Each prints Markdown, and keeps finished work under `out/`."""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import pandas as pd

import rung

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("RUNG_TEST_DATA", HERE.parents[1] / "shared" / "data"))
KEPT = Path(os.environ.get("RUNG_BENCH_OUT", HERE / "out"))
CEMENT = DATA / "tables/cement/cement_strength.csv"
FIREMAN = {
    part: DATA / f"tables/fireman/fireman_example_balanced_{part}.csv"
    for part in ("train", "valid", "test")
}

warnings.simplefilter("ignore", rung.RungWarning)


def _hash_of(package):
    files = sorted(each for each in package.rglob("*") if each.suffix in (".py", ".toml"))
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()[:12]


# Any change to Rung gets a new folder, so no result or feature outlives the code that made it.
OUT = KEPT / _hash_of(Path(rung.__file__).parent)
os.environ.setdefault("RUNG_CACHE", str(OUT / "cache"))


def remembered(name, compute, *arguments, folder=OUT):
    """The result of `compute(*arguments)`, from an earlier start of the script if there was one."""
    path = folder / f"{name}.json"
    if not path.exists():
        text = json.dumps(compute(*arguments))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return json.loads(path.read_text())


# Linux counts a parent's memory in its child's peak, so the child is started by a small process.
_MEASURE = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def command(*arguments, **environment):
    """Run `rung ... --json`. Returns its result, with its `seconds` and peak `megabytes`."""
    line = [
        sys.executable,
        "-c",
        _MEASURE,
        sys.executable,
        "-m",
        "rung",
        *map(str, arguments),
        "--json",
    ]
    start = time.perf_counter()
    text = subprocess.run(
        line, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | environment
    ).stdout
    seconds = time.perf_counter() - start
    result, peak = text.rstrip().rsplit("\n", 1)
    return {
        **json.loads(result),
        "seconds": seconds,
        "megabytes": int(peak) / (2**20 if sys.platform == "darwin" else 2**10),
    }


def fitted(name, *arguments, **environment):
    """`rung fit` into `out/NAME`, once."""
    return remembered(
        name, lambda: command("fit", *arguments, "--out", OUT / name, "--overwrite", **environment)
    )


def race(contenders, rounds=9, calls=1):
    """The median seconds per call of each function. They take turns, so drift hits all alike."""
    times = [[] for _ in contenders]
    for _ in range(rounds + 1):
        for own, call in zip(times, contenders, strict=True):
            start = time.perf_counter()
            for _ in range(calls):
                call()
            own.append((time.perf_counter() - start) / calls)
    return [statistics.median(own[1:]) for own in times]


def processor():
    import torch

    name = torch.cpu.get_capabilities()["cpu_name"]
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {os.cpu_count()} cores"


def provenance():
    """What a result that is measured once was measured with."""
    head = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=HERE, text=True)
    return {"commit": head.strip(), "processor": processor()}


def fireman():
    return pd.concat(map(pd.read_csv, FIREMAN.values()), ignore_index=True)


def spread(values):
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"


def show(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print(
            "|",
            " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row),
            "|",
        )
    print(flush=True)
