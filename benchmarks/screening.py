"""Whether a screening model keeps its promises.

python benchmarks/screening.py review     # held-out and spoilt images and rows
python benchmarks/screening.py promises   # --refer and --coverage-per-level, over repeated splits
python benchmarks/screening.py sites      # ODIR to IDRiD and back, before and after calibrate
python benchmarks/screening.py suspects   # moved labels, beside cleanlab
"""

import io
import sys
import tempfile

import images
import numpy as np
import pandas as pd
import tables
from common import fireman, remembered, show
from PIL import Image, ImageFilter
from sklearn.datasets import load_sample_images
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GroupShuffleSplit, train_test_split

import rung

LABEL = tables.LABEL
SPOILT = 20
RETINAS = {"image_column": "image", "group": "patient", "fundus": True}
IMAGE_SETS = ("idrid", "odir")


def fit_images(train, **settings):
    return rung.fit(train, "grade", order=range(5), test_share=0, quiet=True, **RETINAS, **settings)


def by_patient(frame, size, seed):
    splitter = GroupShuffleSplit(1, train_size=size, random_state=seed)
    return [frame.iloc[rows] for rows in next(splitter.split(frame, groups=frame["patient"]))]


def flagged(model, data):
    return float((model.predict_table(data)["review"] != "").mean())


def as_saved(picture):
    picture.save(file := io.BytesIO(), "JPEG", quality=90)
    return Image.open(file)


def unrelated():
    """Crops of two holiday photographs, solar cells, and X-rays of knees."""
    crops = [
        Image.fromarray(each[top : top + 300, left : left + 300])
        for each in load_sample_images().images
        for top, left in ((0, 0), (120, 170), (0, 340), (120, 0))
    ]
    others = images.SETS["knee"]()["image"].sample(6, random_state=0)
    cells = images.elpv()["image"].sample(6, random_state=0)
    return [*crops, *(Image.open(path).convert("RGB") for path in (*others, *cells))]


def image_reviews(name):
    if name in images.TESTS:
        train, test = images.SETS[name](), images.TESTS[name]()
    else:
        train, test = by_patient(images.SETS[name](), 0.7, 200)
    model = fit_images(train)
    pictures = [
        Image.open(path).convert("RGB") for path in test["image"].sample(SPOILT, random_state=0)
    ]
    kinds = [
        [Image.new("RGB", pictures[0].size)],
        [each.filter(ImageFilter.GaussianBlur(min(each.size) / 60)) for each in pictures],
        [each.point(lambda value: 0.15 * value) for each in pictures],
        unrelated(),
    ]
    return [
        len(test),
        flagged(model, test),
        *(flagged(model, list(map(as_saved, each))) for each in kinds),
    ]


def table_reviews(frame):
    counts = []
    for seed in range(200, 203):
        train, test = train_test_split(frame, test_size=0.3, random_state=seed)
        # The review of a table does not depend on its learner.
        order = range(frame[LABEL].min(), frame[LABEL].max() + 1)
        model = rung.fit(
            train,
            LABEL,
            order=order,
            learner="ridge",
            option={"waves": 0},
            test_share=0,
            quiet=True,
        )
        test = test.drop(columns=LABEL).reset_index(drop=True)
        numbers = test.select_dtypes("number")
        scaled = flagged(model, test.assign(**100 * numbers)) if numbers.size else np.nan
        counts.append([flagged(model, test), flagged(model, test.mask(test == test)), scaled])
    return np.mean(counts, 0).tolist()


def percent(values):
    return ["" if np.isnan(value) else f"{100 * value:.1f}" for value in values]


def review():
    found = {
        name: remembered(f"screening/review {name}", image_reviews, name) for name in IMAGE_SETS
    }
    show(
        ["Flagged, %", "Images", "Held out", "Black", "Blurred", "Dark", "Unrelated"],
        [[name, count, *percent(shares)] for name, (count, *shares) in found.items()],
    )


def review_tables():
    rows = [
        [name, *percent(remembered(f"screening/review {name}", table_reviews, frame))]
        for name, frame in tables.sets().items()
    ]
    show(["Flagged, %", "Held out", "Blank", "Times 100"], rows)


def one_promise(frame, level, rows, seed):
    train, test = train_test_split(frame, train_size=rows, random_state=seed)
    model = rung.fit(
        train, LABEL, refer=level, coverage_per_level=True, test_share=0, seed=seed, quiet=True
    )
    scored = model.evaluate(test.iloc[:6000])
    counts = train[LABEL].value_counts().sort_index()
    return {
        "confidence": model.results["referral"]["confidence"],
        **{key: scored["refer"][key] for key in ("sensitivity", "specificity")},
        "coverage": [each["coverage"] for each in scored["grades"]],
        "rows": counts.tolist(),
    }


def promises(splits=20):
    """Small samples of large tables, so that the rest show each model's true rates."""
    large, rows = tables.sets(), []
    names = [name for name in large if len(large[name]) > 3000]
    frames = {name: large[name] for name in names} | {"fireman": fireman()}
    for name, frame in frames.items():
        level, size = int(frame[LABEL].quantile(0.7)), 1500 if name == "fireman" else 700
        runs = pd.DataFrame(
            remembered(f"screening/promise {name} {seed}", one_promise, frame, level, size, seed)
            for seed in range(200, 200 + splits)
        )
        whole = runs[runs["rows"].map(len) == frame[LABEL].nunique()]
        coverage = np.mean(whole["coverage"].tolist(), 0)[np.mean(whole["rows"].tolist(), 0) >= 50]
        rows.append(
            [
                name,
                f"{(runs['sensitivity'] >= 0.9).sum()} of {splits}",
                runs["sensitivity"].mean(),
                runs["specificity"].mean(),
                " to ".join(percent([coverage.min(), coverage.max()])),
            ]
        )
    show(
        ["", "Sensitivity of 0.9 reached", "Its mean", "Specificity", "Coverage per level, %"], rows
    )


def moved_to(source, target, draws=5):
    """Each draw labels about 100 images of the new site, and scores the others."""
    model = fit_images(images.SETS[source](), coverage=0.9, refer=2)
    site = images.SETS[target]()
    results = []
    for seed in range(200, 200 + draws):
        labelled, rest = by_patient(site, 100 / len(site), seed)
        for each in (model, model.calibrated(labelled)):
            scored = each.evaluate(rest)
            results.append(
                [
                    *(scored["metrics"][key] for key in ("mae", "nll", "coverage", "width")),
                    *(scored["refer"][key] for key in ("sensitivity", "specificity")),
                ]
            )
    return np.reshape(results, (draws, 2, -1)).mean(0).tolist()


def sites():
    rows = []
    for source, target in (("odir", "idrid"), ("idrid", "odir")):
        before, after = remembered(f"screening/{source} to {target}", moved_to, source, target)
        rows += [[f"{source} to {target}", *before], ["Calibrated", *after]]
    show(["", "MAE", "NLL", "Coverage", "Width", "Sensitivity", "Specificity"], rows)


def ranked(name, seed):
    """Average precision in finding the moved labels: Rung's, then cleanlab's three scores."""
    from cleanlab.rank import get_label_quality_scores

    is_table, generator = name not in IMAGE_SETS, np.random.default_rng(seed)
    frame = (
        tables.sets()[name] if is_table else images.SETS[name]().rename(columns={"grade": LABEL})
    )
    true, levels = frame[LABEL].to_numpy(), np.arange(frame[LABEL].min(), frame[LABEL].max() + 1)
    is_moved = generator.permutation(len(true)) < 0.05 * len(true)
    others = [generator.choice(levels[abs(levels - each) >= 2]) for each in true]
    frame = frame.assign(**{LABEL: np.where(is_moved, others, true), "id": range(len(true))})
    reading = {} if is_table else RETINAS
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"id_column": "id", "order": levels, "test_share": 0, "examples": False}
        rung.fit(frame, LABEL, out=f"{scratch}/run", quiet=True, **settings, **reading)
        suspects, predictions = (
            pd.read_csv(f"{scratch}/run/{each}.csv", index_col="id").sort_index()
            for each in ("suspects", "predictions")
        )
    labels, probs = frame[LABEL].to_numpy() - levels[0], predictions.filter(regex="^p_").to_numpy()
    methods = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")
    doubts = [-get_label_quality_scores(labels, probs, method=each) for each in methods]
    return [average_precision_score(is_moved, each) for each in (suspects["score"], *doubts)]


def suspects(seeds=range(200, 203)):
    rows = []
    for name in ("cement", "wine", "ERA", "idrid"):
        runs = [
            remembered(f"screening/suspects {name} {seed}", ranked, name, seed) for seed in seeds
        ]
        own, default, *others = np.mean(runs, 0).tolist()
        rows.append([name, own, default, max(default, *others)])
    show(["Average precision", "Rung", "cleanlab's default", "Its best of three"], rows)


if __name__ == "__main__":
    jobs = {
        "review": (review, review_tables),
        "promises": (promises,),
        "sites": (sites,),
        "suspects": (suspects,),
    }
    for job in jobs[sys.argv[1]]:
        job()
