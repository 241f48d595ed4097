"""Meta-losses: how an unroll's losses f_0 … f_T, along the first axis, become one number."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l.errors import UserError

LOG_EPSILON = 1e-8  # so that a loss of zero has a log
CHECKS = 10  # evenly spaced, at which a run may be stopped early
_LAST_SHARE = 0.25  # in the meta-loss of early stopping, so that it still pays to end well


class Objective(NamedTuple):
    """A meta-loss, and the losses that it can take."""

    of: Callable[[tf.Tensor], tf.Tensor]
    needs_positive_losses: bool = False
    checks: int | None = None  # if it needs only the losses after that many equal parts of the unroll

    def check(self, losses: np.ndarray) -> None:
        """Raises a UserError where the meta-loss would be NaN though nothing has diverged."""
        if not self.needs_positive_losses:
            return
        negative = losses[np.isfinite(losses) & (losses <= -LOG_EPSILON)]
        if negative.size:
            message = f'the log objective needs positive losses, but the problem gave {negative[0]:.4g}; use "sum"'
            raise UserError(message, "objective")


def check_steps(length: int, checks: int) -> list[int]:
    """The steps that end the equal parts of an unroll. A short one has fewer."""
    return sorted({math.ceil(length * check / checks) for check in range(1, checks + 1)})


def _early_stopping(losses: tf.Tensor) -> tf.Tensor:
    length = tf.shape(losses)[0] - 1
    steps = -(-length * tf.range(1, CHECKS + 1) // CHECKS)  # as `check_steps` has them
    logs = tf.math.log(tf.gather(losses, steps) + LOG_EPSILON)
    return (1 - _LAST_SHARE) * tf.reduce_min(logs, axis=0) + _LAST_SHARE * logs[-1]


OBJECTIVES = {
    "sum": Objective(lambda losses: tf.reduce_sum(losses, axis=0)),
    "log": Objective(lambda losses: tf.reduce_mean(tf.math.log(losses + LOG_EPSILON), axis=0), True),
    "final": Objective(lambda losses: losses[-1], checks=1),
    "early_stopping": Objective(_early_stopping, True, CHECKS),
}
