"""An optimizer bound to a problem: what `meta_loss` returns."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from l2l._support.naming import Weights, nested
from l2l._support.seeds import derive_seed
from l2l._support.validation import Whole, check
from l2l.errors import UserError
from l2l.meta.binding.binding import Binding
from l2l.meta.estimators.backprop import Backprop
from l2l.meta.estimators.base import Estimator, Gradients, Outcome
from l2l.meta.estimators.evolution import Evolution
from l2l.meta.objectives import OBJECTIVES
from l2l.meta.options import Length, UnrollOptions
from l2l.meta.unroll import fused
from l2l.meta.unroll.loop import Group
from l2l.meta.unroll.particles import as_particles
from l2l.meta.unroll.runner import Runner
from l2l.nets.base import Net
from l2l.nets.layered import LayeredNet
from l2l.nets.weights import trained_variables


@dataclass(frozen=True)
class Result:
    """One unroll. With several episodes or particles, the losses are their means and `x` is the first episode's."""

    loss: float  # the meta-loss
    fx: float  # the loss after the last step
    x: dict[str, np.ndarray]
    losses: np.ndarray  # f_0 … f_T


class Unrolling:
    def __init__(
        self,
        nets: Mapping[str, Net],
        bindings: list[Binding],
        assigned: Mapping[str, list[str]],
        length: int,
        seed: int,
        options: UnrollOptions,
    ) -> None:
        self._bindings, self._length, self._seed = bindings, length, seed
        self._weights = {net_id: weights for net_id, net in nets.items() if (weights := trained_variables(net))}
        self._count = options.episodes_per_update
        runners = {
            net_id: _runner(nets[net_id], names, bindings, options) for net_id, names in assigned.items() if names
        }
        self.backend = "fused" if any(runner.backend == "fused" for runner in runners.values()) else "tensorflow"
        self._estimators = [_estimator(binding, runners, assigned, options) for binding in bindings]
        self.reset(0)

    def reset(self, episode: int | None = None) -> None:
        """Starts the next episode, or the numbered one: new start values and data, and the nets' states at zero."""
        self._number: int = self._number + 1 if episode is None else check(Whole, episode, "episode")
        indices = range(self._number * self._count, (self._number + 1) * self._count)
        self._members = [self._member(index) for index in indices]
        self._episodes = [
            self._estimators[member].start(derive_seed(self._seed, "episode", index))
            for index, member in zip(indices, self._members, strict=True)
        ]

    def update(self, length: int | None = None) -> Result:
        """Takes one unroll, of `length` steps if given, and keeps where it ended. The weights don't change."""
        return self._keep(self._run(length, differentiate=False))

    def gradients(self) -> dict[str, Weights]:
        """The next unroll's meta-gradient, for each net that has weights. Nothing changes."""
        with ExitStack() as stack:
            for member in set(self._members):
                stack.enter_context(self._bindings[member].untouched())
            gradients = self._mean_gradients(self._run(None, differentiate=True))
        return {key: nested(dict(zip(self._weights[key], own, strict=True))) for key, own in gradients.items()}

    def _member(self, index: int) -> int:
        """Goes through a family in a new random order each time round."""
        rounds, place = divmod(index, len(self._bindings))
        if len(self._bindings) == 1:
            return 0
        return np.random.default_rng(derive_seed(self._seed, "members", rounds)).permutation(len(self._bindings))[place]

    def _run(self, length: int | None, differentiate: bool) -> list[Outcome]:
        length = self._length if length is None else check(Length, length, "length")
        pairs = zip(self._members, self._episodes, strict=True)
        return [self._estimators[member].run(episode, length, differentiate) for member, episode in pairs]

    def _keep(self, outcomes: list[Outcome]) -> Result:
        self._episodes = [outcome.episode for outcome in outcomes]
        names = self._bindings[self._members[0]].variables
        x = {name: np.asarray(value.numpy()) for name, value in zip(names, outcomes[0].x, strict=True)}
        with np.errstate(all="ignore"):
            losses = np.mean([outcome.losses for outcome in outcomes], axis=0)
        return Result(sum(outcome.loss for outcome in outcomes) / self._count, float(losses[-1]), x, losses)

    @np.errstate(all="ignore")
    def _mean_gradients(self, outcomes: list[Outcome]) -> Gradients:
        means = {}
        for net_id, weights in self._weights.items():
            means[net_id] = [np.zeros(w.shape, w.dtype.as_numpy_dtype) for w in weights.values()]
            for outcome in outcomes:
                for mean, gradient in zip(means[net_id], outcome.gradients.get(net_id, ()), strict=False):
                    mean += gradient / self._count
        return means

    def metrics(self) -> dict[str, float]:
        """What the problem reports besides its loss, where the first episode stands."""
        episode = self._episodes[0]
        binding = self._bindings[self._members[0]]
        x = [
            value if value.shape == variable.shape else tf.reduce_mean(value, axis=0)  # over particles
            for value, variable in zip(episode.position.x, binding.variables.values(), strict=True)
        ]
        return binding.metrics(x, episode.position.data, derive_seed(episode.key, "metrics"))


def _runner(net: Any, names: list[str], bindings: list[Binding], options: UnrollOptions) -> Runner:
    variables = [binding.variables[name] for binding in bindings for name in names if name in binding.variables]
    obstacle = fused.obstacle(net, variables)
    if obstacle and options.backend == "fused" and (isinstance(net, LayeredNet) or trained_variables(net)):
        raise UserError(f'the fused kernel can\'t run this: {obstacle}; use "auto"', "backend")
    on_gpu = options.backend == "auto" and tf.config.get_visible_devices("GPU")
    runner = Runner(net) if obstacle or on_gpu or options.backend == "tensorflow" else fused.runner_for(net)
    return runner if options.estimator == "backprop" else as_particles(runner, options.particles)


def _estimator(
    binding: Binding, runners: dict[str, Runner], assigned: Mapping[str, list[str]], options: UnrollOptions
) -> Estimator:
    places = {key: [i for i, name in enumerate(binding.variables) if name in assigned[key]] for key in runners}
    groups = {net_id: Group(runner, places[net_id]) for net_id, runner in runners.items() if places[net_id]}
    objective = OBJECTIVES[options.objective]
    if options.estimator == "backprop":
        return Backprop(binding, groups, objective, options.second_derivatives)
    return Evolution(binding, groups, objective, options.particles, options.sigma, options.estimator == "nres")
