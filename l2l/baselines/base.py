"""The contract of a baseline: a hand-designed optimizer with a rate, and at most one more setting, to tune."""

import reprlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from l2l._support.signatures import requires
from l2l.errors import UserError
from l2l.nets.rule import Rule
from l2l.tasks.base import InnerOptimizer, NetWeights, Task

NET_ID = "baseline"
WEIGHT_DECAYS = (0.01, 0.0, 0.03, 0.1, 0.3, 1.0, 2.0, 5.0)


class Tuning(NamedTuple):
    """A baseline's settings."""

    rate: float
    option: float  # its second setting, such as a weight decay


class Baseline(Protocol):
    """An optimizer whose settings are to be tuned.

    Attributes:
        options: The values to try for its second setting. The first is the default.
        has_settings_as_weights: Whether one inner optimizer serves all settings, so that a task compiles it once.
    """

    options: tuple[float, ...]
    has_settings_as_weights: bool

    def optimizer(self, task: Task, tuning: Tuning) -> InnerOptimizer:
        """Makes the optimizer for a task."""

    def weights(self, tuning: Tuning) -> NetWeights:
        """Gives the weights to run that optimizer with."""

    def describe(self, tuning: Tuning) -> dict[str, float]:
        """Names the settings as results do."""


class BaselineRule(Rule):
    """A built-in baseline: a rule whose two weights are its `rate` and its `option`.

    Args:
        steps: The number of steps in an episode.
    """

    options: tuple[float, ...] = (0.0,)
    has_settings_as_weights = True
    weight_dtype = np.float64

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def initial_weights(self) -> dict[str, float]:
        return {"rate": 0.0, "option": self.options[0]}

    def optimizer(self, task: Task, tuning: Tuning) -> InnerOptimizer:
        return InnerOptimizer({NET_ID: self}, {NET_ID: list(task.model.shapes)})

    def weights(self, tuning: Tuning) -> NetWeights:
        return {NET_ID: [np.array(setting, self.weight_dtype) for setting in tuning]}

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return {"learning_rate": tuning.rate}


class FunctionBaseline:
    """A user's baseline: a function that makes a net, or an optimizer of the task's framework, at a given rate.

    If the function has a parameter `weight_decay` without a default, that is tuned too.
    """

    has_settings_as_weights = False

    def __init__(self, make: object) -> None:
        is_a_net = hasattr(make, "initial_state") and not isinstance(make, type)  # A net is callable too.
        if is_a_net or not callable(make):
            raise UserError(
                "should be a name, or a function from a rate to an optimizer, such as "
                "`lambda rate: keras.optimizers.Lion(rate)` or "
                f"`lambda parameters, rate: torch.optim.Adamax(parameters, rate)`; got {reprlib.repr(make)}"
            )
        self._make: Callable[..., object] = make
        self._decays = requires(make, "weight_decay")
        self.options: tuple[float, ...] = WEIGHT_DECAYS if self._decays else (0.0,)

    def optimizer(self, task: Task, tuning: Tuning) -> InnerOptimizer:
        return task.adopt(partial(self._make, weight_decay=tuning.option) if self._decays else self._make, tuning.rate)

    def weights(self, tuning: Tuning) -> NetWeights:
        return {}

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return {"learning_rate": tuning.rate} | ({"weight_decay": tuning.option} if self._decays else {})
