"""What one server takes, and its refusal past that."""

from rung.data.schema import Schema

BODY_BYTES = 64_000_000
SECONDS_FOR_A_BODY = 60
PIXELS = 50_000_000
WAITING_REQUESTS = 64
WAITING_BYTES = 8 * BODY_BYTES
EXPLAINED_ROWS = 100
_ROWS = {"image": 64, "text": 1000}
_TABLE_ROWS = 10_000


class Refusal(Exception):
    """Of a whole request."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def most_rows(schema: Schema) -> int:
    return min(_ROWS.get(column.kind, _TABLE_ROWS) for column in schema.inputs)


def require_few(count: int, most: int) -> None:
    if count > most:
        raise Refusal(413, f"This request may have {most:,} rows at most. Send them in parts.")
