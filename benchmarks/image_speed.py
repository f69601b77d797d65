"""The time and memory of a first fit of 500 and of 5,000 images, each from an empty cache."""

import tempfile
from pathlib import Path

import images
from common import command, remembered, show
from PIL import Image


def first_fit(*arguments):
    with tempfile.TemporaryDirectory() as scratch:
        found = command("fit", *arguments, "--out", f"{scratch}/run", RUNG_CACHE=f"{scratch}/cache")
    return [found["seconds"], found["megabytes"]]


def write_faces(count, folder):
    """In a folder for each decade of age. Beyond the 4,135 faces, their mirror images follow."""
    frame = images.faces()
    for row in range(count):
        path, age, _ = frame.iloc[row % len(frame)]
        picture = Image.open(path)
        if row >= len(frame):
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        file = Path(folder, str(age // 10), f"{row}.jpg")
        file.parent.mkdir(parents=True, exist_ok=True)
        picture.save(file, quality=95)


def of_faces(count):
    with tempfile.TemporaryDirectory() as scratch:
        write_faces(count, scratch)
        return first_fit(scratch)


if __name__ == "__main__":
    rows = [[each, *remembered(f"image speed/{each}", of_faces, each)] for each in (500, 5000)]
    show(["", "Seconds", "Megabytes"], rows)
