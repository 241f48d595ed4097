"""The suites' images. Each is scaled to [0, 1], and has one channel, which comes first."""

from collections.abc import Sequence

import numpy as np
from matplotlib import cbook
from sklearn import datasets

from problems.data.mnist import FASHION_MNIST, MNIST
from problems.data.sources import CLASSES, Source, load
from problems.suites.task import Data, Split, split, tensor_of

_HELD_OUT_SIZES = (2000, 4000)  # of the validation and test splits
_DIGITS_WHITE = 16


def digits() -> Data:
    """Splits scikit-learn's digits of 8×8 pixels."""
    found = datasets.load_digits()
    return split(found.images[:, None] / _DIGITS_WHITE, found.target, [897, 400, 500])


def fashion(size: int = 60_000) -> Data:
    """Splits Fashion-MNIST, with `size` images to train on."""
    return _images(FASHION_MNIST, [size, *_HELD_OUT_SIZES])


def mnist(size: int = 60_000) -> Data:
    """Splits MNIST, with `size` images to train on."""
    return _images(MNIST, [size, *_HELD_OUT_SIZES])


def mislabelled(data: Data, share: float) -> Data:
    """Draws a share of the training labels anew."""
    wrong = int(share * len(data.training.targets))
    data.training.targets[:wrong] = tensor_of(np.random.default_rng(0).integers(CLASSES, size=wrong))
    return data


def as_own_targets(data: Data) -> Data:
    """Makes images their own targets, flattened, for an autoencoder."""
    return Data(*(Split(images, images.flatten(1)) for images, _ in data))


def terrain() -> Data:
    """Makes data for predicting the ground's standardized height from the place, which leaves no noise.

    It is Matplotlib's sample of the US Geological Survey's elevation model, around the Jacksboro fault.
    """
    heights = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"]  # type: ignore[index]
    places = np.indices(heights.shape).reshape(2, -1).T / np.array(heights.shape)
    targets = (heights - heights.mean()) / heights.std()
    return split(2 * places - 1, targets.reshape(-1, 1), [120_000, 5000, 10_000])


def _images(source: Source, sizes: Sequence[int]) -> Data:
    images, labels = map(np.concatenate, zip(*load(source).values(), strict=True))
    return Data(*(Split(pixels[:, None] / 255, labels) for pixels, labels in split(images, labels, sizes)))
