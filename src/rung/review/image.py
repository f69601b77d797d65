"""Checks of images: blank, dark, blurred, or unlike the training images to the encoder."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rung._core.arrays import Array
from rung.review.base import EMPTY, Check, Norm, Sample
from rung.review.cloud import Cloud


@dataclass(frozen=True)
class ImageNorm(Cloud, Norm):
    darkness: float  # The medians.
    blur: float

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        _, darkness, blur = faults_of(sample)
        return cls(
            **Cloud.fields_for(sample.features[0], 1e-3),
            darkness=float(np.median(darkness)),
            blur=float(np.median(blur)),
        )

    def checks(self, sample: Sample) -> dict[str, Check]:
        is_blank, darkness, blur = faults_of(sample)
        return {
            EMPTY: Check(is_blank, 0, lambda row: "the image is blank"),
            "dark": Check(darkness - self.darkness, np.log(2), lambda row: "the image is too dark"),
            "blur": Check(blur - self.blur, np.log(1.5), lambda row: "the image is too blurred"),
            **self.distance_check(sample.features[0], "the image is unlike the training images"),
        }


def faults_of(sample: Sample) -> tuple[Array, Array, Array]:
    brightness, contrast, detail = sample.feed.qualities(sample.rows).T
    return contrast < 1, -np.log(brightness + 1), np.log((brightness + 1) / (detail + 0.05))
