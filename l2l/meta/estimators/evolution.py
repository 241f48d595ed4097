"""Meta-gradients by antithetic evolution strategies, free of the bias that cutting an episode into unrolls has.

Persistent (PES): Vicol et al. (2021), arXiv:2112.13835. Noise-reuse (NRES): Li et al. (2023), arXiv:2304.12180.
"""

from itertools import pairwise
from typing import cast

import numpy as np
import tensorflow as tf

from l2l._support.cores import one_blas_thread
from l2l._support.seeds import derive_seed
from l2l.meta.binding import batches
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.estimators.base import Estimate, Gradients, Outcome
from l2l.meta.objectives import OBJECTIVES, check_steps
from l2l.meta.options import UnrollOptions
from l2l.meta.unroll.loop import Episode, Group, Losses
from l2l.meta.unroll.particles import Particles, averaged
from l2l.meta.unroll.paths import Outlook, ParticlePaths

Noise = dict[str, list[np.ndarray]]  # by net id, an array for each weight, with a leading axis of pairs


class Evolution:
    """gradient = the mean over pairs of (L₊ − L₋) · ξ / (2σ), where ξ sums the noise drawn so far in the episode.

    The weights of a pair are θ ± σ·noise. PES draws noise for each unroll, and NRES once for the episode.
    """

    def __init__(self, binding: Binding, groups: list[Group], options: UnrollOptions, outlook: Outlook) -> None:
        batches.require_repeatable(binding, "evolution strategies' particles need")
        self.binding = binding
        self._paths = ParticlePaths(binding, groups, options, outlook)
        self._runners = {group.net_id: cast(Particles, group.runner) for group in groups}
        self._objective = OBJECTIVES[options.objective]
        self._largest_difference = options.clip_differences or np.inf
        self._pairs = options.particles // 2
        self._sigma = options.sigma
        self._reuses_noise = options.estimator == "nres"

    def start(self, key: int) -> Episode:
        return self._paths.start(key)

    def values(self, episode: Episode) -> Values:
        x, data, state = episode.position.values
        return Values(averaged(x), data, averaged(state))

    @np.errstate(all="ignore")
    def run(self, episode: Episode, length: int, differentiate: bool) -> Outcome:
        noise = self._draw_noise(episode)
        for net_id, runner in self._runners.items():
            runner.perturb([self._sigma * np.concatenate([half, -half]) for half in noise[net_id]])
        if episode.step and not self._reuses_noise:
            noise = tf.nest.map_structure(np.add, noise, episode.noise)

        episode = episode._replace(noise=noise)
        if differentiate and self._objective.checks and self.binding.validates:
            episode, losses = self._run_validating_at(check_steps(length, self._objective.checks), episode)
        else:
            episode, losses = self._paths.run(episode, length, only_last_target=False)
        self._objective.check(losses.target)
        plus, minus = self._objective.of(tf.constant(losses.target)).numpy().reshape(2, self._pairs)
        differences = np.clip(plus - minus, -self._largest_difference, self._largest_difference)
        estimate = Estimate(
            loss=float(np.mean(plus + minus) / 2),
            losses=Losses(losses.target.mean(axis=1), losses.training.mean(axis=1)),
            gradients=self._gradients(differences, noise) if differentiate else {},
            difference=float(np.abs(differences).mean()),
            path=self._paths.path,
        )
        return Outcome(episode, estimate)

    def _run_validating_at(self, steps: list[int], episode: Episode) -> tuple[Episode, Losses[np.ndarray]]:
        """The validation losses at other steps are NaN."""
        parts = []
        for start, end in pairwise([0, *steps]):
            episode, losses = self._paths.run(episode, end - start, only_last_target=True)
            parts.append(losses)
        target = np.concatenate([parts[0].target[:1], *(part.target[1:] for part in parts)])
        training = np.concatenate([*(part.training[:-1] for part in parts), parts[-1].training[-1:]])
        return episode, Losses(target, training)

    def _draw_noise(self, episode: Episode) -> Noise:
        random = np.random.default_rng(derive_seed(episode.key, "noise", 0 if self._reuses_noise else episode.step))
        return {
            net_id: [random.standard_normal((self._pairs, *weight.shape), np.float32) for weight in runner.weights]
            for net_id, runner in self._runners.items()
        }

    def _gradients(self, differences: np.ndarray, noise: Noise) -> Gradients:
        slopes = differences / (2 * self._sigma * self._pairs)
        with one_blas_thread():
            return tf.nest.map_structure(lambda total: np.tensordot(slopes, total, 1).astype(np.float32), noise)
