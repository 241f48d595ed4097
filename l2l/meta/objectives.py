"""Meta-losses: how an unroll's losses f_0 … f_T, along the first axis, become one number."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l.errors import UserError

LOG_EPSILON = 1e-8  # so that a loss of zero has a log


class Objective(NamedTuple):
    """A meta-loss, and the losses that it can take."""

    of: Callable[[tf.Tensor], tf.Tensor]
    needs_positive_losses: bool = False

    def check(self, losses: np.ndarray) -> None:
        """Raises a UserError where the meta-loss would be NaN though nothing has diverged."""
        if not self.needs_positive_losses:
            return
        negative = losses[np.isfinite(losses) & (losses <= -LOG_EPSILON)]
        if negative.size:
            message = f'the log objective needs positive losses, but the problem gave {negative[0]:.4g}; use "sum"'
            raise UserError(message, "objective")


OBJECTIVES = {
    "sum": Objective(lambda losses: tf.reduce_sum(losses, axis=0)),
    "log": Objective(lambda losses: tf.reduce_mean(tf.math.log(losses + LOG_EPSILON), axis=0), True),
    "final": Objective(lambda losses: losses[-1]),
}
