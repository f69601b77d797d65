"""Ordinal metrics on level indices 0..K-1. This package needs NumPy alone.

A metric that is undefined on the data is NaN, with a warning that says why.
"""

from rung.metrics.confusion import confusion_matrix
from rung.metrics.grades import (
    accuracy,
    amae,
    auoc,
    balanced_accuracy,
    gmsec,
    imbalance,
    kappa,
    kendall_tau_b,
    linear_kappa,
    mae,
    minimum_sensitivity,
    mmae,
    off_by_one,
    qwk,
    rmse,
    spearman_rho,
    summary,
)
from rung.metrics.probabilities import ece, nll, rps, unimodal_share

__all__ = [
    "accuracy",
    "amae",
    "auoc",
    "balanced_accuracy",
    "confusion_matrix",
    "ece",
    "gmsec",
    "imbalance",
    "kappa",
    "kendall_tau_b",
    "linear_kappa",
    "mae",
    "minimum_sensitivity",
    "mmae",
    "nll",
    "off_by_one",
    "qwk",
    "rmse",
    "rps",
    "spearman_rho",
    "summary",
    "unimodal_share",
]
