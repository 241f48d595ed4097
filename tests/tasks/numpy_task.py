"""A task that is written in NumPy alone: ½·(x − 1)² from x = 0, stepped by any rule that needs few array functions."""

from contextlib import nullcontext

import numpy as np

from l2l.nets.assignments import Model
from l2l.nets.rule import Context, Rule
from l2l.tasks.base import Episode, Losses


class Descent(Rule):
    def initial_weights(self):
        return {"rate": 0.5}

    def step(self, xp, weights, gradient, state, context):
        return -weights["rate"] * gradient, state


class Loop:
    """Particles need no code of their own, since their weights broadcast."""

    backend = "numpy"
    path = None

    def __init__(self, optimizer, shape):
        ((self.net_id, self.rule),) = optimizer.nets.items()
        self.net_ids = [self.net_id]
        self.start_value = np.zeros(shape)

    def start(self, key, horizon):
        return Episode(key, horizon, 0, (self.start_value, self.rule.initial_state(np, self.start_value)))

    def unroll(self, weights, episode, length, only_last_target=False):
        named = dict(zip(self.rule.initial_weights(), weights[self.net_id], strict=True))
        x, state = episode.state
        values = [x]
        for step in range(episode.step, episode.step + length):
            change, state = self.rule.step(np, named, x - 1, state, Context(x, step, episode.horizon))
            x = x + change
            values.append(x)
        losses = np.square(np.array(values) - 1) / 2
        return episode._replace(step=episode.step + length, state=(x, state)), Losses(losses, losses)

    def feature_moments(self, episode):
        return {}

    def metrics(self, episode):
        return {"x": float(episode.state[0])}


class Bowl:
    framework = "NumPy"
    model = Model({"x": ()})
    validates = False
    untouched = nullcontext

    def inner_loop(self, optimizer, options):
        return Loop(optimizer, ())

    def particle_loop(self, optimizer, options, run_size):
        return Loop(optimizer, options.particles)

    def require_repeatable(self, who_needs):
        pass

    def warn_if_unseeded(self):
        pass
