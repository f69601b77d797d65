"""The losses as plain functions, for networks that keep their own `nn.Linear`.

Each takes `(outputs, target)`, its method's options, and the keywords of `Method.loss`. In the
formulas, y is the true level, i and j run over levels, and [x] is 1 where x holds and else 0.
"""

from rung.methods._soft_labels import (
    beta_loss,
    binomial_loss,
    geometric_loss,
    lp_loss,
    poisson_loss,
    slace_loss,
    sord_loss,
    triangular_loss,
)
from rung.methods._softmax_losses import (
    cdw_ce_loss,
    ce_loss,
    cost_sensitive_loss,
    emd_loss,
    exp_mse_loss,
    kappa_loss,
    mean_variance_loss,
    unimodal_logits,
    unimodal_net_loss,
    wu_wass_loss,
)
from rung.methods._threshold_losses import (
    clm_loss,
    clm_probs,
    coral_loss,
    coral_probs,
    corn_loss,
    corn_probs,
    ecoc_loss,
    oe_loss,
    regression_loss,
)

__all__ = [
    "beta_loss",
    "binomial_loss",
    "cdw_ce_loss",
    "ce_loss",
    "clm_loss",
    "clm_probs",
    "coral_loss",
    "coral_probs",
    "corn_loss",
    "corn_probs",
    "cost_sensitive_loss",
    "ecoc_loss",
    "emd_loss",
    "exp_mse_loss",
    "geometric_loss",
    "kappa_loss",
    "lp_loss",
    "mean_variance_loss",
    "oe_loss",
    "poisson_loss",
    "regression_loss",
    "slace_loss",
    "sord_loss",
    "triangular_loss",
    "unimodal_logits",
    "unimodal_net_loss",
    "wu_wass_loss",
]
