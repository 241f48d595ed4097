"""Gradient estimators, which turn weights and a task into a meta-gradient."""

import math
from itertools import pairwise
from typing import NamedTuple, Protocol, cast

import numpy as np

from l2l._support.cores import one_blas_thread
from l2l._support.seeds import derive_seed
from l2l.errors import UserError
from l2l.tasks.base import TENSORFLOW, DifferentiableLoop, Episode, InnerLoop, InnerOptimizer, Losses, NetWeights, Task
from l2l.tasks.objectives import OBJECTIVES, check_steps
from l2l.tasks.options import RunSize, UnrollOptions

_LEAST_FEATURE_MOMENT = 0.05


class Estimate(NamedTuple):
    """The losses and meta-gradient of one unroll. It holds no tensors, so a worker can send it."""

    loss: float  # the meta-loss
    losses: Losses[np.ndarray]
    gradients: NetWeights  # empty unless they were asked for
    difference: float = 0.0  # the mean size of the differences within pairs of particles
    path: str | None = None  # how the particles ran

    @property
    def is_finite(self) -> bool:
        """Whether the meta-loss and the training losses are finite."""
        return math.isfinite(self.loss) and bool(np.isfinite(self.losses.training).all())


class Estimator(Protocol):
    """Estimates meta-gradients on the episodes of one task."""

    loop: InnerLoop

    def run(self, weights: NetWeights, episode: Episode, length: int, differentiate: bool) -> tuple[Episode, Estimate]:
        """Takes an unroll, and estimates its meta-gradient if asked to."""


class Backpropagation:
    """Truncated backpropagation: the exact gradient of one unroll, which ignores the weights' part in earlier ones.

    Until it is asked for a gradient, it only runs the task, which then needn't be differentiable.
    """

    def __init__(self, task: Task, optimizer: InnerOptimizer, options: UnrollOptions) -> None:
        self.loop = task.inner_loop(optimizer, options)
        self._objective = OBJECTIVES[options.objective]

    def run(self, weights: NetWeights, episode: Episode, length: int, differentiate: bool) -> tuple[Episode, Estimate]:
        gradients: NetWeights = {}
        if differentiate:
            episode, losses, gradients = cast(DifferentiableLoop, self.loop).differentiate(weights, episode, length)
        else:
            episode, losses = self.loop.unroll(weights, episode, length)
        return episode, Estimate(float(self._objective.of(losses.target)), losses, gradients)


class EvolutionStrategies:
    """Antithetic evolution strategies, which are free of the bias that cutting an episode into unrolls has.

    Each pair of particles runs with the weights θ ± σ·ε, for normal noise ε, and has the meta-losses L₊ and L₋:

        gradient = the mean over pairs of (L₊ − L₋) · ξ / (2σ)

    Persistent ES (Vicol et al., 2021, arXiv:2112.13835) draws ε for each unroll, and ξ is its sum over the episode so
    far. Noise-reuse ES (Li et al., 2023, arXiv:2304.12180) draws ε once for the episode, and ξ = ε.

    Noise in the first layer does nothing along directions that an episode's features don't have. So where the loop
    knows their second moment C, that layer's gradient is multiplied by C·(C + 0.05·I)⁻¹, which drops that noise.
    """

    def __init__(self, task: Task, optimizer: InnerOptimizer, options: UnrollOptions, run_size: RunSize) -> None:
        task.require_repeatable("evolution strategies' particles need")
        self.loop = task.particle_loop(optimizer, options, run_size)
        self._validates = task.validates
        self._objective = OBJECTIVES[options.objective]
        self._largest_difference = options.clip_differences or np.inf
        self._pairs = options.particles // 2
        self._sigma = options.sigma
        self._reuses_noise = options.estimator == "nres"

    @np.errstate(all="ignore")
    def run(self, weights: NetWeights, episode: Episode, length: int, differentiate: bool) -> tuple[Episode, Estimate]:
        noise = self._draw_noise(weights, episode)
        perturbed = {net_id: list(map(self._perturbed, weights[net_id], noise[net_id])) for net_id in noise}
        if episode.noise and not self._reuses_noise:
            noise = {net_id: list(map(np.add, noise[net_id], episode.noise[net_id])) for net_id in noise}

        if differentiate and self._objective.checks and self._validates:
            episode, losses = self._unroll_validating_at(
                check_steps(length, self._objective.checks), perturbed, episode
            )
        else:
            episode, losses = self.loop.unroll(perturbed, episode, length)
        plus, minus = self._objective.of(losses.target).reshape(2, self._pairs)
        differences = np.clip(plus - minus, -self._largest_difference, self._largest_difference)
        estimate = Estimate(
            loss=float(np.mean(plus + minus) / 2),
            losses=Losses(losses.target.mean(axis=1), losses.training.mean(axis=1)),
            gradients=self._gradients(differences, noise, episode) if differentiate else {},
            difference=float(np.abs(differences).mean()),
            path=self.loop.path,
        )
        return episode._replace(noise=noise), estimate

    def _draw_noise(self, weights: NetWeights, episode: Episode) -> NetWeights:
        random = np.random.default_rng(derive_seed(episode.key, "noise", 0 if self._reuses_noise else episode.step))
        return {
            net_id: [random.standard_normal((self._pairs, *weight.shape), np.float32) for weight in weights[net_id]]
            for net_id in self.loop.net_ids
            if net_id in weights
        }

    def _perturbed(self, weight: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return weight + self._sigma * np.concatenate([noise, -noise])

    def _unroll_validating_at(
        self, steps: list[int], weights: NetWeights, episode: Episode
    ) -> tuple[Episode, Losses[np.ndarray]]:
        """Takes an unroll with validation losses only after these steps. The others are NaN."""
        parts = []
        for start, end in pairwise([0, *steps]):
            episode, losses = self.loop.unroll(weights, episode, end - start, only_last_target=True)
            parts.append(losses)
        target = np.concatenate([parts[0].target[:1], *(part.target[1:] for part in parts)])
        training = np.concatenate([*(part.training[:-1] for part in parts), parts[-1].training[-1:]])
        return episode, Losses(target, training)

    def _gradients(self, differences: np.ndarray, noise: NetWeights, episode: Episode) -> NetWeights:
        slopes = differences / (2 * self._sigma * self._pairs)
        with one_blas_thread():
            gradients = {
                net_id: [np.tensordot(slopes, total, 1).astype(np.float32) for total in totals]
                for net_id, totals in noise.items()
            }
            for net_id, moments in self.loop.feature_moments(episode).items():
                if net_id in gradients:
                    gradients[net_id] = _along_features(gradients[net_id], moments)
        return gradients


def _along_features(gradients: list[np.ndarray], moments: np.ndarray) -> list[np.ndarray]:
    """Keeps the part of a first layer's gradient that lies along features with these second moments."""
    matrix, bias, *others = gradients
    damped = moments + _LEAST_FEATURE_MOMENT * np.eye(len(moments))
    layer = np.linalg.solve(damped, moments @ np.vstack([matrix, bias])).astype(np.float32)
    return [layer[:-1], layer[-1], *others]


def check_estimator(tasks: list[Task], options: UnrollOptions) -> None:
    """Refuses to estimate meta-gradients by backpropagation through tasks that can't be differentiated."""
    if options.estimator == "backprop" and any(task.framework != TENSORFLOW for task in tasks):
        message = (
            'only a TensorFlow problem can be backpropagated through; use "nres" or "pes", as the recipe adapt does'
        )
        raise UserError(message, "estimator")


def new_estimator(task: Task, optimizer: InnerOptimizer, options: UnrollOptions, run_size: RunSize) -> Estimator:
    """Makes the estimator that the options name."""
    if options.estimator == "backprop":
        return Backpropagation(task, optimizer, options)
    return EvolutionStrategies(task, optimizer, options, run_size)


def new_estimators(
    tasks: list[Task], optimizer: InnerOptimizer, options: UnrollOptions, run_size: RunSize | None = None
) -> list[Estimator]:
    """Makes an estimator for each task. A task that a family has twice shares its own, and so what it has compiled."""
    run_size = run_size or RunSize(len(tasks))
    estimators = {task: new_estimator(task, optimizer, options, run_size) for task in dict.fromkeys(tasks)}
    return [estimators[task] for task in tasks]


def backend_of(estimators: list[Estimator]) -> str:
    """Names what runs the nets. It is `fused` if that kernel runs any of them on any task."""
    backends = [estimator.loop.backend for estimator in estimators]
    return "fused" if "fused" in backends else backends[0]
