"""Preparing a whole folder of fundus photographs."""

from collections import Counter
from pathlib import Path
from typing import Any

from rung._errors import RungError, listing
from rung._files import refuse_existing, staged
from rung._progress import progress
from rung._threads import on_all_cores
from rung.inputs.fundus import prepare_fundus
from rung.reading.pictures import SUFFIXES, find_pictures


def prepare(images: str | Path, out: str | Path, size: int = 512) -> dict[str, Any]:
    """Crop every photograph under `images` to its retina, into a new folder with the same layout.

    PNG, TIFF and BMP files become PNG, and the others JPEG. Unreadable files are listed under
    `failed`, and the rest are still written.
    """
    root, folder = Path(images).expanduser(), Path(out).expanduser()
    refuse_existing(folder, overwrite=False, can_overwrite=False)
    if not 16 <= size <= 4096:
        raise RungError(f"--size is {size}. Give 16 to 4096 pixels.")
    paths = find_pictures(root)
    if not paths:
        raise RungError(f"{root} is not a folder with images in it. Check the path.")
    names = {path: _output_name(path.relative_to(root)) for path in paths}
    if clashes := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise RungError(f"{root}: several images would become {listing(clashes)}. Rename them.")

    with staged(folder) as draft, progress("Preparing", len(paths)) as advance:
        draft.mkdir()

        def write(path: Path) -> str:
            advance(1)
            try:
                picture = prepare_fundus(path, size)
            except RungError as error:
                return str(error)
            (draft / names[path]).parent.mkdir(parents=True, exist_ok=True)
            picture.save(draft / names[path], quality=95, subsampling=0, compress_level=1)
            return ""

        failed = [problem for problem in on_all_cores(write, paths) if problem]
    return {"out": str(folder), "prepared": len(paths) - len(failed), "failed": failed}


def _output_name(name: Path) -> Path:
    suffix = name.suffix.lower()
    if suffix in (".jpg", ".jpeg"):
        return name
    new = ".png" if suffix in (".png", ".tif", ".tiff", ".bmp") else ".jpg"
    return name.with_suffix(new) if suffix in SUFFIXES else name.with_name(name.name + new)
