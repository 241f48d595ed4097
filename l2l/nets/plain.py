"""A rule with its weights in NumPy arrays, which stands in for its Sonnet module until TensorFlow is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from l2l._support.naming import in_a_layer
from l2l.nets.arrays import Shape
from l2l.nets.initializers import drawn_weights, in_numpy
from l2l.nets.layers import StackRule
from l2l.nets.rule import Rule, initial_weight_arrays

_generator: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


class PlainNet:
    """A rule and its weights.

    Args:
        rule: The net's definition.
        random: Draws the start weights of a built-in net.

    Attributes:
        weights: By `layer/field`, in the rule's order.
    """

    def __init__(self, rule: Rule, random: np.random.Generator) -> None:
        self.rule = rule
        start = drawn_weights(rule, in_numpy(random)) if isinstance(rule, StackRule) else initial_weight_arrays(rule)
        self.weights = {in_a_layer(name): np.array(weight) for name, weight in start.items()}

    def check_shape(self, shape: Shape) -> None:
        """Refuses a variable that the rule can't step."""
        self.rule.check_shape(shape)


@contextmanager
def making_plain_nets(seed: int) -> Iterator[None]:
    """Has the nets that are built within drawn by NumPy from this seed, whether or not TensorFlow is loaded."""
    token = _generator.set(np.random.default_rng(seed))
    try:
        yield
    finally:
        _generator.reset(token)


def requested_generator() -> np.random.Generator | None:
    """Gives the generator of the `making_plain_nets` that is in force, if any."""
    return _generator.get()
