"""The default recipe on IDRiD's test set, seeds 0 to 4. The first starts with an empty cache."""

from common import DATA, OUT, fitted, show, spread

KEYS = ("amae", "auoc", "kendall_tau_b", "balanced_accuracy", "qwk", "accuracy")

runs = [
    fitted(
        f"idrid-{seed}",
        DATA / "idrid",
        "--optimize",
        "amae",
        "--seed",
        seed,
        RUNG_CACHE=str(OUT / "cache"),
    )
    for seed in range(5)
]
rows = [
    ["default", *(spread([run["test"][key] for run in runs]) for key in KEYS)],
    [
        "its uncalibrated mode",
        *(spread([run["by_rule"]["plain"][key] for run in runs]) for key in KEYS),
    ],
]
show(["", *KEYS], rows)
print("95% interval of AMAE, seed 0:", runs[0]["evaluation"]["intervals"]["amae"])
show(
    ["Seed", "Seconds", "Peak MB"],
    [[run["seed"], round(run["seconds"]), round(run["megabytes"])] for run in runs],
)
