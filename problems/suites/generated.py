"""The development suite's generated data."""

import numpy as np
from sklearn import datasets

from problems.suites.task import Data, split

JOINTS = 4
USERS = 2000
ITEMS = 1000
SYMBOLS = 32
SORTED_LENGTH = 16


def friedman() -> Data:
    """Samples Friedman's first function, in its own units and with noise."""
    inputs, targets = datasets.make_friedman1(9000, noise=2.0, random_state=0)
    return split(inputs, targets[:, None], [2000, 2000, 5000])


def arm() -> Data:
    """Samples where the tip of a jointed arm is, without noise."""
    angles = np.random.default_rng(0).uniform(-1.5, 1.5, (57_000, JOINTS))
    tips = np.exp(1j * angles.cumsum(axis=1)).mean(axis=1)
    return split(angles, np.stack([tips.real, tips.imag], axis=1), [50_000, 2000, 5000])


def ratings() -> Data:
    """Samples noisy entries of a matrix of rank 6, in which some items are far more common than others."""
    random = np.random.default_rng(0)
    count = 115_000
    users = random.integers(USERS, size=count)
    items = (ITEMS ** random.random(count)).astype(int)
    tastes = random.normal(0, 0.6, (USERS + ITEMS, 6))
    pairs = np.stack([users, USERS + items], axis=1)
    scores = tastes[pairs].prod(axis=1).sum(axis=1) + random.normal(0, 0.5, count)
    return split(pairs, scores, [100_000, 5000, 10_000])


def sorting() -> Data:
    """Samples sequences of symbols, whose targets are the same symbols in order."""
    symbols = np.random.default_rng(0).integers(SYMBOLS, size=(51_500, SORTED_LENGTH))
    return split(symbols, np.sort(symbols, axis=1), [50_000, 500, 1000])
