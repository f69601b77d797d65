"""How far Rung's linear model lies from R's. The benchmark on real tables uses this too."""

import numpy as np

import rung


def gaps(frame, link, relaxed, expected):
    """The largest difference of each kind, relative to R's value where that is above 1."""
    roles = {"weights": "w", "group": "g"}
    roles = {role: name for role, name in roles.items() if name in frame}
    option = {"link": link, "relax": [relaxed] if relaxed else []}
    model = rung.fit(frame, "y", learner="linear", option=option, test_share=0, quiet=True, **roles)
    fit, terms = model.results["linear"], {}
    for each in model.results["coefficients"]:
        name, _, cut = each["term"].replace(": ", "").partition(" at ")
        # R adds a relaxed column's effect to the threshold, so its sign is the opposite.
        terms[f"{cut}.{name}" if cut else name] = each | {
            "estimate": each["estimate"] * (-1 if cut else 1)
        }
    terms |= {each["term"] + ".(Intercept)" * bool(relaxed): each for each in fit["thresholds"]}
    assert terms.keys() == expected["estimates"].keys()
    tests, odds = (
        {each["column"]: each["statistic"] for each in fit[key]}
        for key in ("tests", "proportional_odds")
    )
    errors = expected.get("robust_errors", expected["errors"])
    wanted_odds = {**expected["proportional_odds"], None: expected["overall"]}
    pairs = {
        "estimates": [
            (terms[name]["estimate"], each) for name, each in expected["estimates"].items()
        ],
        "errors": [(terms[name]["se"], each) for name, each in errors.items()]
        + [
            (terms[name]["model_se"], each)
            for name, each in expected["errors"].items()
            if "model_se" in terms[name]
        ],
        "likelihood": [(fit[key], expected[key]) for key in ("log_likelihood", "aic", "bic")],
        "tests": [(tests[name], each) for name, each in expected["tests"].items()],
        "proportional odds": [
            (odds[name], each) for name, each in wanted_odds.items() if each is not None
        ],
        "probabilities": list(
            zip(
                model.predict_proba(frame.dropna()[:5]).ravel(),
                np.ravel(expected["probabilities"]),
                strict=True,
            )
        ),
    }
    return {
        kind: max((abs(own - theirs) / max(1, abs(theirs)) for own, theirs in both), default=0)
        for kind, both in pairs.items()
    }
