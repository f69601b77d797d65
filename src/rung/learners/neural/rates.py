"""How the learning rate changes in training."""

import math


def share_of_rate(step: int, steps: int, warm_up_share: float) -> float:
    """It rises in a line while it warms up, and falls to zero as a cosine."""
    warmth = min(1, (step + 1) / (warm_up_share * steps))
    return warmth * (1 + math.cos(math.pi * step / steps)) / 2
