import numpy as np
import pandas as pd
from support import table

import rung
from rung.data.image_copies import ImageSummary, image_copies


def warnings_of(frame, **settings):
    return "\n".join(rung.inspect(frame, target="grade", **settings)["warnings"])


def test_a_number_that_gives_the_label_away_is_named():
    frame = table(200)
    rank = frame["grade"].map({"low": 0, "medium": 1, "high": 2})
    assert "--drop" not in warnings_of(frame.sort_values("grade").assign(constant=1))
    assert "--drop score" in warnings_of(frame.assign(score=-rank - np.linspace(0, 0.9, 200)))
    assert "--drop copy" in warnings_of(frame.assign(copy=rank.where(frame.index % 3 > 0)))


def test_an_entity_that_repeats_suggests_a_group():
    generator = np.random.default_rng(0)
    firms = generator.integers(80, size=300)
    frame = pd.DataFrame(
        {
            "ticker": [f"T{firm}" for firm in firms],
            "town": [f"town{each}" for each in generator.integers(40, size=300)],
            "grade": np.where(generator.random(300) < 0.8, firms % 3, 1),
        }
    )
    assert "'ticker'" in " ".join(rung.inspect(frame, target="grade")["notes"])
    assert "--group town" not in warnings_of(frame)
    by_code = frame.drop(columns="ticker").assign(product_code=firms)
    assert "--group product_code" in warnings_of(by_code)
    assert "pass --group" not in warnings_of(frame, group="ticker")
    assert "pass --group" not in warnings_of(frame.drop(columns="ticker"))


def test_the_rows_of_a_test_file_are_counted_apart(cli, table_csv, tmp_path, no_report):
    table(40).to_csv(tmp_path / "later.csv", index=False)
    flags = ["--target", "grade", "--learner", "linear", "--out", tmp_path / "run"]
    done = cli("fit", table_csv, "--test", tmp_path / "later.csv", *flags)
    assert f"Read {len(table())} rows of table.csv, and 40 test rows." in done.err


def test_copies_are_found_among_more_images_than_are_compared_at_once():
    generator = np.random.default_rng(0)
    originals = generator.integers(100, 120, (700, 32, 32, 3), np.uint8)
    sources = np.concatenate([np.arange(700), np.arange(300), np.zeros(600, int)])
    noise = generator.integers(2, size=(len(sources), 32, 32, 3), dtype=np.uint8)
    found = image_copies(
        [ImageSummary(str(row), 32, each) for row, each in enumerate(originals[sources] + noise)]
    )
    np.testing.assert_array_equal(pd.factorize(found)[0], sources)
