"""`POST /write`: the page's table as a file. It needs no model, so it outlasts a change of one."""

import io
from typing import Literal

import pandas as pd
from fastapi import Response
from pydantic import BaseModel, Field, ValidationError

from rung._core.errors import RungError
from rung._disk.tables import write_csv, write_xlsx
from rung.serving import limits
from rung.serving.limits import Refusal

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class _Download(BaseModel):
    format: Literal["csv", "xlsx"]
    separator: Literal[",", ";", "\t", "|"]
    decimal: Literal[".", ","]
    codes: list[str] = []
    header: list[str] = Field(min_length=1)
    rows: list[list[str | bool | int | float | None]] = Field(max_length=limits.READ_ROWS)


def download_of(body: bytes) -> Response:
    limits.require_few_pieces(body)
    try:
        asked = _Download.model_validate_json(body)
    except ValidationError:
        raise Refusal(422, "That is no table of the page. Reload the page.") from None
    if any(len(row) != len(asked.header) for row in asked.rows):
        raise Refusal(422, "Every row needs a cell for each column.")
    table = pd.DataFrame(asked.rows, columns=asked.header, dtype=object)
    if asked.format == "csv":
        text = io.StringIO()
        write_csv(table, text, separator=asked.separator, decimal=asked.decimal)
        # The mark at the start tells Excel that this is UTF-8.
        return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv")
    try:
        write_xlsx(table, book := io.BytesIO(), asked.decimal, asked.codes)
    except RungError as error:
        raise Refusal(422, str(error)) from None
    return Response(book.getvalue(), media_type=_XLSX)
