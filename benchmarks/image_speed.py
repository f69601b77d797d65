"""The time and memory of image fits, each from an empty cache.

python benchmarks/image_speed.py efforts   # IDRiD with --effort quick, normal and best
python benchmarks/image_speed.py growth    # 500 and 5,000 images
"""

import sys
import tempfile
from pathlib import Path

import images
from common import DATA, command, remembered, show
from PIL import Image


def first_fit(*arguments):
    with tempfile.TemporaryDirectory() as scratch:
        found = command("fit", *arguments, "--out", f"{scratch}/run", RUNG_CACHE=f"{scratch}/cache")
    return [found["seconds"], found["megabytes"]]


def of_faces(count):
    """Beyond the 4,135 faces, their mirror images follow."""
    frame = images.faces()
    with tempfile.TemporaryDirectory() as scratch:
        for row in range(count):
            path, age, _ = frame.iloc[row % len(frame)]
            picture = Image.open(path)
            if row >= len(frame):
                picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            file = Path(scratch, str(age // 10), f"{row}.jpg")
            file.parent.mkdir(exist_ok=True)
            picture.save(file, quality=95)
        return first_fit(scratch)


if sys.argv[1] == "growth":
    rows = [[each, *remembered(f"image speed/{each}", of_faces, each)] for each in (500, 5000)]
else:
    rows = [
        [each, *remembered(f"image speed/{each}", first_fit, DATA / "idrid", "--effort", each)]
        for each in sys.argv[2:] or ("quick", "normal", "best")
    ]
show(["", "Seconds", "Megabytes"], rows)
