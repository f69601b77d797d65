"""The losses as plain functions, for networks that keep their own `nn.Linear`.

Each takes `(outputs, target)`, its method's options, and the keywords of `Method.loss`.
"""

from rung.methods._softmax_losses import (
    binomial_loss,
    ce_loss,
    cost_sensitive_loss,
    emd_loss,
    exp_mse_loss,
    kappa_loss,
    lp_loss,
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
    oe_loss,
    regression_loss,
)

__all__ = [
    "binomial_loss",
    "ce_loss",
    "clm_loss",
    "clm_probs",
    "coral_loss",
    "coral_probs",
    "corn_loss",
    "corn_probs",
    "cost_sensitive_loss",
    "emd_loss",
    "exp_mse_loss",
    "kappa_loss",
    "lp_loss",
    "mean_variance_loss",
    "oe_loss",
    "regression_loss",
    "unimodal_logits",
    "unimodal_net_loss",
    "wu_wass_loss",
]
