"""A long cell must not make a pattern go back over its text."""

from support import python

_READ = """
import pandas as pd
from rung.scales.wordings import readings
from rung.reading.cells import distinct_codes, key
from rung.reading.values import is_date, is_number

cell = "1" * 200_000 + "x"
assert key(cell) == cell and not is_number(cell) and not is_date(cell)
assert distinct_codes(pd.Series([f"{cell} a", f"{cell} A"])) == ()
assert readings([f"<{cell}", "2-3"]) == []
"""


def test_a_cell_of_200_000_digits_is_read():
    python(_READ, timeout=120)  # It takes a second, and an hour if a pattern is quadratic.
