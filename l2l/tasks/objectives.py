"""Meta-losses: how an unroll's losses f_0 … f_T, along the first axis, become one number."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from l2l.errors import UserError
from l2l.nets.arrays import Array

LOG_EPSILON = 1e-8  # so that a loss of zero has a log
CHECKS = 10  # evenly spaced, at which a run may be stopped early
_LAST_SHARE = 0.25  # in the meta-loss of early stopping, so that it still pays to end well


class Objective(NamedTuple):
    """A meta-loss.

    Attributes:
        function: Takes NumPy or a module like it, the losses, and T.
        needs_positive_losses: Whether it takes their logs.
        checks: If it needs only the losses after equal parts of the unroll, their number.
    """

    function: Callable[[ModuleType, Array, Array], Array]
    needs_positive_losses: bool = False
    checks: int | None = None

    @np.errstate(all="ignore")
    def of(self, losses: np.ndarray) -> np.ndarray:
        """Computes the meta-loss. Raises a UserError where it would be NaN though nothing has diverged."""
        if self.needs_positive_losses:
            negative = losses[np.isfinite(losses) & (losses <= -LOG_EPSILON)]
            if negative.size:
                message = f'the log objective needs positive losses, but the problem gave {negative[0]:.4g}; use "sum"'
                raise UserError(message, "objective")
        return self.function(np, losses, len(losses) - 1)


def check_steps(length: int, checks: int) -> list[int]:
    """Lists the steps that end the equal parts of an unroll. A short one has fewer."""
    return sorted({math.ceil(length * check / checks) for check in range(1, checks + 1)})


def _early_stopping(xp: ModuleType, losses: Array, length: Array) -> Array:
    steps = -(-length * np.arange(1, CHECKS + 1) // CHECKS)  # as `check_steps` has them
    logs = xp.log(xp.take(losses, steps, axis=0) + LOG_EPSILON)
    return (1 - _LAST_SHARE) * xp.min(logs, axis=0) + _LAST_SHARE * logs[-1]


OBJECTIVES = {
    "sum": Objective(lambda xp, losses, length: xp.sum(losses, axis=0)),
    "log": Objective(lambda xp, losses, length: xp.mean(xp.log(losses + LOG_EPSILON), axis=0), True),
    "final": Objective(lambda xp, losses, length: losses[-1], checks=1),
    "log_final": Objective(lambda xp, losses, length: xp.log(losses[-1] + LOG_EPSILON), True, checks=1),
    "early_stopping": Objective(_early_stopping, True, CHECKS),
}
