"""Against `ordinal::clm`, whose answers r/make.R has kept."""

import json
import runpy
from pathlib import Path

import pandas as pd
import pytest
from support import expects

HERE = Path(__file__).parent
CASES = list(map(json.loads, (HERE / "r/answers.jsonl").read_text().splitlines()))
gaps = runpy.run_path(str(HERE / "agreement.py"))["gaps"]


@pytest.mark.parametrize("case", CASES, ids="{table} {link} {relaxed}".format_map)
@expects("estimates leave out")
def test_every_number_is_that_of_r(case):
    found = gaps(pd.read_csv(HERE / f"r/{case['table']}.csv"), case["link"], case["relaxed"], case)
    assert found == pytest.approx(dict.fromkeys(found, 0), abs=1e-4)
