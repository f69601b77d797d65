"""Preparing a whole folder of fundus photographs."""

from collections import Counter
from pathlib import Path

from rung._core.errors import RungError, listing
from rung._core.progress import progress, say
from rung._core.results import Prepared
from rung._core.threads import on_all_cores
from rung._disk.drafts import staged
from rung._disk.files import refuse_existing
from rung.data.image_copies import summarise_image
from rung.inputs.fundus import prepare_fundus
from rung.reading.folders import find_pictures
from rung.reading.pictures import SUFFIXES, Tone

_JPEG = (".jpg", ".jpeg")


def prepare(images: str | Path, out: str | Path, size: int = 512) -> Prepared:
    """Crop every photograph under `images` to its retina, into a new folder with the same layout.

    PNG, TIFF, BMP, GIF and DICOM files become PNG, and the others JPEG.

    Args:
        images: A folder of fundus photographs.
        out: The folder to write, which must be new or empty.
        size: The side of each square image, in pixels.

    Returns:
        The folder as `out`, the number of images as `prepared`, and in `failed` the reason for each
        file that could not be read. The others are still written.

    Examples:
        >>> rung.prepare("new-photos", "cropped", size=256)["failed"]
        []
    """
    root, folder = Path(images).expanduser(), Path(out).expanduser()
    refuse_existing(folder, overwrite=False, can_overwrite=False)
    if not 16 <= size <= 4096:
        raise RungError(f"--size is {size}. Give 16 to 4096 pixels.")
    notes: list[str] = []
    paths = find_pictures(root, notes)
    for note in notes:
        say(note)
    if not paths:
        raise RungError(f"{root} is not a folder with images in it. Check the path.")
    names = {path: _output_name(path.relative_to(root)) for path in paths}
    if clashes := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise RungError(f"{root}: several images would become {listing(clashes)}. Rename them.")

    # A JPEG has neither deep values nor transparency.
    others = [path for path in paths if path.suffix.lower() not in _JPEG]
    tone = Tone.of(on_all_cores(lambda path: summarise_image(path).traits, others))

    with staged(folder) as draft, progress("Preparing", len(paths)) as advance:
        draft.mkdir()

        def write(path: Path) -> str:
            advance(1)
            try:
                picture = prepare_fundus(path, size, tone)
            except RungError as error:
                return str(error)
            (draft / names[path]).parent.mkdir(parents=True, exist_ok=True)
            picture.save(draft / names[path], quality=95, subsampling=0, compress_level=1)
            return ""

        failed = [problem for problem in on_all_cores(write, paths) if problem]
    return {"out": str(folder), "prepared": len(paths) - len(failed), "failed": failed}


def _output_name(name: Path) -> Path:
    suffix = name.suffix.lower()
    if suffix in _JPEG:
        return name
    new = ".png" if suffix in SUFFIXES and suffix not in (".webp", ".heic", ".heif") else ".jpg"
    return name.with_suffix(new) if suffix in SUFFIXES else name.with_name(name.name + new)
