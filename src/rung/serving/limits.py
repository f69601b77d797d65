"""What one server takes, and its refusal past that."""

from rung.data.schema import Schema

BODY_BYTES = 64_000_000
SECONDS_FOR_A_BODY = 60
PIXELS = 50_000_000
WAITING_REQUESTS = 64
WAITING_BYTES = 8 * BODY_BYTES
EXPLAINED_ROWS = 100
READ_ROWS, READ_CELLS = 100_000, 2_000_000
PICTURE_SIDE, LARGEST_PICTURE_SIDE = 448, 2048
_PIECES = 1_000_000  # Each takes some 100 bytes once it is parsed, however short it is.
_ROWS = {"image": 64, "text": 1000}
_TABLE_ROWS = 10_000


class Refusal(Exception):
    """The refusal of a whole request, with its HTTP status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def most_rows(schema: Schema) -> int:
    return min(_ROWS.get(column.kind, _TABLE_ROWS) for column in schema.inputs)


def require_few(count: int, most: int) -> None:
    if count > most:
        raise Refusal(413, f"This request may have {most:,} rows at most. Send them in parts.")


def require_few_pieces(content: bytes) -> None:
    """Refuse a body or a table with far too many rows, before they are parsed."""
    is_json = content[:1000].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    marks = (b"{", b"[") if is_json else (b"\n", b"\r")
    if max(map(content.count, marks)) > _PIECES:
        what = "objects or lists" if is_json else "lines"
        raise Refusal(413, f"This request has over {_PIECES:,} {what}. Send the rows in parts.")
