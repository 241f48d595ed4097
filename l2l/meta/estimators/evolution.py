"""Meta-gradients by antithetic evolution strategies, free of the bias that cutting an episode into unrolls has.

Persistent (PES): Vicol et al. (2021), arXiv:2112.13835. Noise-reuse (NRES): Li et al. (2023), arXiv:2304.12180.
"""

from typing import cast

import numpy as np
import tensorflow as tf

from l2l._support.seeds import derive_seed
from l2l.meta.binding.binding import Binding
from l2l.meta.estimators.base import Outcome
from l2l.meta.objectives import Objective
from l2l.meta.unroll.loop import Episode, Group, Unroll
from l2l.meta.unroll.particles import Particles, Population


class Evolution:
    """gradient = the mean over pairs of (L₊ − L₋) · ξ / (2σ), where ξ sums the noise drawn so far in the episode.

    The weights of a pair are θ ± σ·noise. PES draws noise for each unroll, and NRES once for the episode.
    """

    def __init__(
        self,
        binding: Binding,
        groups: dict[str, Group],
        objective: Objective,
        particles: int,
        sigma: float,
        reuse: bool,
    ) -> None:
        self._unroll = Unroll(Population(binding, particles), list(groups.values()))
        self._runners = {net_id: cast(Particles, group.runner) for net_id, group in groups.items()}
        self._objective, self._pairs, self._sigma, self._reuse = objective, particles // 2, sigma, reuse

    def start(self, key: int) -> Episode:
        return self._unroll.start(key)

    def run(self, episode: Episode, length: int, differentiate: bool) -> Outcome:
        random = np.random.default_rng(derive_seed(episode.key, "noise", 0 if self._reuse else episode.step))
        noise = {
            net_id: [random.standard_normal((self._pairs, *w.shape), np.float32) for w in runner.weights.values()]
            for net_id, runner in self._runners.items()
        }
        for net_id, runner in self._runners.items():
            runner.perturb([self._sigma * np.concatenate([half, -half]) for half in noise[net_id]])
        if episode.step and not self._reuse:
            noise = tf.nest.map_structure(np.add, noise, episode.noise)
        episode, losses = self._unroll.run(episode._replace(noise=noise), length)
        with np.errstate(all="ignore"):
            plus, minus = self._objective(tf.constant(losses)).numpy().reshape(2, -1)
            slopes = (plus - minus) / (2 * self._sigma * self._pairs)
            gradients = tf.nest.map_structure(lambda total: np.tensordot(slopes, total, 1).astype(np.float32), noise)
            x = [tf.reduce_mean(value, axis=0) for value in episode.position.x]
            return Outcome(episode, x, float(np.mean(plus + minus) / 2), losses.mean(axis=1), gradients)
