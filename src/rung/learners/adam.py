"""AdamW (Loshchilov and Hutter 2019) for NumPy's arrays."""

import numpy as np

from rung._core.arrays import Array

_MOMENTUM, _SQUARES_MOMENTUM, _AVERAGE_MOMENTUM = 0.9, 0.95, 0.98


class Adam:
    """It changes `values` in place. Their running `averages` are steadier than the latest ones."""

    def __init__(self, values: list[Array], decay: float) -> None:
        self.values, self.averages = values, [each.copy() for each in values]
        self._means, self._squares = ([np.zeros_like(each) for each in values] for _ in range(2))
        self._decay, self._steps = decay, 0

    def step(self, gradients: list[Array], rate: float) -> None:
        self._steps += 1
        size = rate * (1 - _SQUARES_MOMENTUM**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        for value, average, mean, square, gradient in zip(
            self.values, self.averages, self._means, self._squares, gradients, strict=True
        ):
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SQUARES_MOMENTUM) * (gradient**2 - square)
            value -= rate * self._decay * value + size * mean / (np.sqrt(square) + 1e-6)
            average += max(1 - _AVERAGE_MOMENTUM, 1 / self._steps) * (value - average)
