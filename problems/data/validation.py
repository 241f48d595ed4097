"""The examples of a split that are set aside for validation."""

import numpy as np

from problems.checks import ProblemError

ONE_IN = 5


def validation_rows(targets: np.ndarray, has_classes: bool, validation: bool) -> np.ndarray:
    """Gives the numbers of the validation examples, or of the others.

    They are the last fifth of each class, so that data sorted by class works, and so that neighbours that are alike,
    such as one writer's digits, mostly stay on one side. Without classes, they are a fixed random fifth.
    """
    count = len(targets)
    if count < 2:
        raise ProblemError("the validation target sets examples aside, so it needs at least 2")
    places = _places_in_class(targets) if has_classes else np.random.default_rng(0).random(count)
    order = np.argsort(places, kind="stable").astype(np.int32)
    set_aside = max(1, count // ONE_IN)
    return order[-set_aside:] if validation else order[:-set_aside]


def _places_in_class(labels: np.ndarray) -> np.ndarray:
    """Gives each example's place in its class, from 0 for the first to 1 for the last."""
    places = np.zeros(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        places[members] = (np.arange(len(members)) + 0.5) / len(members)
    return places
