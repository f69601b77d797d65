"""Which format a file has, by its first bytes."""

import re
import zipfile
from pathlib import Path
from typing import Literal

from rung.reading.table import Upload

Format = Literal[
    "text",
    "parquet",
    "arrow",
    "sav",
    "por",
    "dta",
    "sas7bdat",
    "xport",
    "r",
    "xls",
    "xlsx",
    "ods",
    "zip",
    "pdf",
]
_STARTS: dict[Format, bytes] = {
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1\0|\xff\xff\xff\xff",
    "sav": rb"\$FL[23]",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "dta": rb"<stata_dta|[f-s][\x01\x02]\x01\x00",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "r": rb"RD[XA][23]\n|X\n\0\0\0",
    "xls": rb"\xd0\xcf\x11\xe0",
    "zip": rb"PK\x03\x04",
    "pdf": rb"%PDF-",
}
_R_SUFFIXES = (".rds", ".rdata", ".rda")  # R packs its files with gzip, bzip2 or xz.


def format_of(path: Path | Upload) -> Format:
    """Whatever is of no known binary format is taken for text."""
    with path.open("rb") as file:
        start = file.read(100)
        found = next((name for name, each in _STARTS.items() if re.match(each, start, re.S)), None)
        if found == "zip" and zipfile.is_zipfile(file):
            return _zipped_format(zipfile.ZipFile(file).namelist())
    return found or ("r" if path.name.lower().endswith(_R_SUFFIXES) else "text")


def _zipped_format(names: list[str]) -> Format:
    if "[Content_Types].xml" in names:
        return "xlsx"
    return "ods" if {"mimetype", "content.xml"} <= set(names) else "zip"
