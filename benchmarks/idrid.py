"""The default recipe on IDRiD's test set, seeds 0 to 4."""

from common import DATA, fitted, show, spread

KEYS = ("amae", "auoc", "kendall_tau_b", "balanced_accuracy", "qwk", "accuracy")

runs = [
    fitted(
        f"idrid-{seed}",
        DATA / "idrid",
        "--optimize",
        "amae",
        "--seed",
        seed,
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
