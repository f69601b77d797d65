"""Whether heat maps point at what the model uses, and at lesions, on IDRiD's test photographs.

The default's maps are set beside the gradient maps that a model without patches gives, here
`--learner ridge`. Both are judged by the default model.

- Hiding: the brightest 2% of patches are painted in the median colour around them, in 30 diseased
  eyes. The figure is the mean fall of the expected level.
- Pasting: three dark red spots, of about a 60th of the retina's width, go onto each of 20 healthy
  eyes. A spot is found if its patch is among the brightest 1%.
"""

import images
import numpy as np
from common import remembered, show
from PIL import Image, ImageDraw, ImageFilter

from rung.grading.stack import image_inputs

PATCH = 14


def expected_level(model, pixels):
    parts = model._parts
    raw = parts.predictor.probabilities(pixels.transpose(2, 0, 1)[None])
    return float(parts.probabilities(raw)[0][0] @ np.arange(5))


def inner_patches(pixels):
    count = len(pixels) // PATCH
    return np.flatnonzero(pixels.any(2).reshape(count, PATCH, count, PATCH).mean((1, 3)) > 0.9)


def brightest(model, pixels, share):
    ((_, heat),) = image_inputs(model._parts).values()
    values, inner = heat(pixels.transpose(2, 0, 1)[None]).patches, inner_patches(pixels)
    return inner[values[inner].argsort()[::-1][: round(share * len(values))]]


def corner_of(patch, pixels):
    return PATCH * np.array(divmod(patch, len(pixels) // PATCH))


def hidden(pixels, patches):
    painted = pixels.copy()
    for top, left in (corner_of(each, pixels) for each in patches):
        around = pixels[
            max(top - PATCH, 0) : top + 2 * PATCH, max(left - PATCH, 0) : left + 2 * PATCH
        ]
        painted[top : top + PATCH, left : left + PATCH] = np.median(around[around.any(2)], 0)
    return painted


def with_spots(pixels, patches):
    mask = Image.new("L", pixels.shape[:2])
    for y, x in (corner_of(each, pixels) + PATCH // 2 for each in patches):
        ImageDraw.Draw(mask).ellipse((x - 3, y - 3, x + 3, y + 3), fill=255)
    share = np.asarray(mask.filter(ImageFilter.GaussianBlur(1)))[..., None] / 255
    return (pixels * (1 - share * [0.2, 0.5, 0.4])).astype(np.uint8)


def measure():
    train, test = images.SETS["idrid"](), images.TESTS["idrid"]()
    models = [images.fit("idrid", train, test_share=0, learner=each) for each in (None, "ridge")]
    prepare, generator = models[0]._parts.preprocessing.picture, np.random.default_rng(0)
    falls, found = [], []
    for path in test[test["grade"] >= 2]["image"][:30]:
        pixels = np.array(prepare(path))
        level = expected_level(models[0], pixels)
        painted = (hidden(pixels, brightest(each, pixels, 0.02)) for each in models)
        falls.append([level - expected_level(models[0], each) for each in painted])
    for path in test[test["grade"] == 0]["image"][:20]:
        pixels = np.array(prepare(path))
        spots = generator.choice(inner_patches(pixels), 3, replace=False)
        pasted = with_spots(pixels, spots)
        found.append([np.isin(spots, brightest(each, pasted, 0.01)).mean() for each in models])
    return [np.mean(falls, 0).tolist(), np.mean(found, 0).tolist()]


falls, found = remembered("heat maps", measure)
show(["", "Patches", "Gradients"], [["Fall on hiding", *falls], ["Spots found", *found]])
