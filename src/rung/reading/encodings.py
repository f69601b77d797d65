"""From the bytes of a file to its text."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import chardet

from rung._core.errors import RungError
from rung.reading.packing import check_unpacked_size, open_bytes

MAX_LINE_CHARACTERS = 2**24
BLOCK = 2**20
# Those in which Excel saves, in each of the world's regions. The first is the most common.
WINDOWS_PAGES = tuple(f"cp{n}" for n in (1252, 1250, 1251, *range(1253, 1259), 874, 932, 949))
WINDOWS_PAGES += ("gb18030", "big5")
_UNICODE = (
    "utf-8",
    "utf-8-sig",
    *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be")),
)
# In East Asian pages, a letter's second byte may be any from @ upwards.
_WORD = re.compile(rb"[@-\xff]{3,}|[\x80-\xff]{2}")


def encoding_of(sample: bytes, pages: Sequence[str]) -> str | None:
    """Unicode or one of `pages`, or None if the bytes are no text."""
    if b"\0" not in sample:
        # chardet knows languages, and a table's numbers and repeated cells would mislead it.
        words = dict.fromkeys(_WORD.findall(sample))
        sample = b" ".join(word for word in words if not word.isascii())
    found = chardet.detect(
        sample,
        include_encodings=[*_UNICODE, *pages],
        empty_input_encoding=pages[0],
        no_match_encoding=pages[0],
        compat_names=False,
    )["encoding"]
    # Pages share many letters, and a model assumes its page again, so a tie goes to the usual one.
    is_tie = found and sample.decode(found, "replace") == sample.decode(pages[0], "replace")
    return pages[0] if is_tie else found


def is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def not_text(path: Path) -> RungError:
    return RungError(
        f"{path} is a binary file, and not a table that Rung reads. Save the table as CSV, xlsx or "
        "Parquet."
    )


def encoding_of_file(path: Path, pages: Sequence[str]) -> str:
    """It is told by the first block that is more than plain English letters."""
    with open_bytes(path) as file:
        while block := file.read(BLOCK) + file.readline(BLOCK):
            check_unpacked_size(path, file.tell())
            if b"\0" in block or not block.isascii():
                if encoding := encoding_of(block, pages):
                    return encoding
                raise not_text(path)
    return "utf-8"


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Each ends with a line, unless that is longer than the limit."""
    try:
        raw = open_bytes(path)
        with raw, io.TextIOWrapper(raw, encoding, newline="") as file:
            while block := file.read(BLOCK) + file.readline(MAX_LINE_CHARACTERS):
                check_unpacked_size(path, raw.tell())
                yield block.replace("\ufeff", "").removesuffix("\x1a")
    except LookupError:
        raise RungError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError as error:
        if encoding.endswith(("-le", "-be")):
            raise not_text(path) from None  # Its zero bytes only looked like those of UTF-16.
        raise RungError(
            f"{path} is not a table, or not in {encoding} ({error}). Name its --encoding."
        ) from None


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    def lines(block: str) -> io.StringIO:
        if len(block) >= BLOCK + MAX_LINE_CHARACTERS - 1:
            raise RungError(f"{path} has a line of over 16 million characters. Shorten it.")
        return io.StringIO(block, newline="")

    return chain.from_iterable(map(lines, text_blocks(path, encoding)))
