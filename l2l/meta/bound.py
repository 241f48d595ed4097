"""An optimizer bound to a problem: what `meta_loss` and `meta_minimize` return."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from l2l._support.naming import Weights, nested
from l2l._support.seeds import derive_seed
from l2l._support.validation import Whole, check
from l2l.checkpoint.state import StateTree
from l2l.errors import UserError
from l2l.meta.assembly import Assembly
from l2l.meta.estimators.base import Estimator, Gradients, Outcome
from l2l.meta.options import Length, TrainingOptions, UnrollOptions
from l2l.meta.traces import Trace, trace
from l2l.meta.unroll.loop import Episode
from l2l.meta.update import LearningRate, Updater


@dataclass(frozen=True)
class Result:
    """One unroll. With several episodes or particles, the losses are their means, and `x` is the first episode's.

    Attributes:
        loss: The meta-loss.
        fx: The target's loss after the last step, f_T.
        x: The variables after the last step, by name.
        losses: The target's, f_0 … f_T.
        training_losses: Those that the steps followed. Under the training target, they are `losses`.
    """

    loss: float
    fx: float
    x: dict[str, np.ndarray]
    losses: np.ndarray
    training_losses: np.ndarray


class _Running(NamedTuple):
    estimator: Estimator
    episode: Episode


class _UnpackingError(UserError, TypeError):
    pass


class BoundOptimizer:
    """Nets bound to a problem, as `MetaOptimizer.meta_loss` returns them. It starts out reset.

    Attributes:
        backend: What runs the nets: `fused` or `tensorflow`.
    """

    def __init__(self, assembly: Assembly, length: int, seed: int, options: UnrollOptions) -> None:
        self.backend = assembly.backend
        self._estimators = assembly.estimators
        self._weights = assembly.weights
        self._length = length
        self._seed = seed
        self._episodes_per_update = options.episodes_per_update
        self.reset(0)

    def reset(self, episode: int | None = None) -> None:
        """Starts an episode: new start values and data, and the nets' first states.

        Args:
            episode: Its number, which with the seed fixes all of its draws. By default it is the next.
        """
        self._number: int = self._number + 1 if episode is None else check(Whole, episode, "episode")
        first = self._number * self._episodes_per_update
        self._running = [self._start(index) for index in range(first, first + self._episodes_per_update)]

    def update(self, length: int | None = None) -> Result:
        """Takes one unroll, and keeps where it ended. The weights don't change.

        Args:
            length: Its number of steps, in place of `len_unroll`.

        Returns:
            The losses, and where the variables are.
        """
        return self._keep(self._unroll(length, differentiate=False))

    def gradients(self) -> dict[str, Weights]:
        """The next unroll's meta-gradient. Nothing changes.

        Returns:
            `{net id: {layer: {field: array}}}`, for each net that has weights.
        """
        with ExitStack() as stack:
            for estimator, _ in self._running:
                stack.enter_context(estimator.binding.untouched())
            gradients = self._mean_gradients(self._unroll(None, differentiate=True))
        return {key: nested(dict(zip(self._weights[key], own, strict=True))) for key, own in gradients.items()}

    def metrics(self) -> dict[str, float]:
        """What the problem reports besides its loss, where the first episode stands.

        Returns:
            Its metrics by name. There are none unless it has a `metrics` parameter.
        """
        estimator, episode = self._running[0]
        return estimator.binding.metrics(estimator.values(episode), derive_seed(episode.key, "metrics"))

    def trace(self) -> dict[str, Trace]:
        """What each step of the first episode's next unroll does to each variable. Nothing changes."""
        estimator, episode = self._running[0]
        return trace(estimator, episode, self._length)

    def __iter__(self) -> NoReturn:
        raise _UnpackingError(
            "this is one object, where the original gave `step, update, reset, fx, x`: keep it whole, "
            "call its reset(), update() and step(), and read fx and x from what these return"
        )

    def _start(self, index: int) -> _Running:
        estimator = self._estimators[self._member(index)]
        return _Running(estimator, estimator.start(derive_seed(self._seed, "episode", index)))

    def _member(self, index: int) -> int:
        """Goes through a family in a new random order each time round."""
        size = len(self._estimators)
        if size == 1:
            return 0
        rounds, place = divmod(index, size)
        return np.random.default_rng(derive_seed(self._seed, "members", rounds)).permutation(size)[place]

    def _unroll(self, length: int | None, differentiate: bool) -> list[Outcome]:
        length = self._length if length is None else check(Length, length, "length")
        return [estimator.run(episode, length, differentiate) for estimator, episode in self._running]

    @np.errstate(all="ignore")
    def _keep(self, outcomes: list[Outcome]) -> Result:
        pairs = zip(self._running, outcomes, strict=True)
        self._running = [_Running(running.estimator, outcome.episode) for running, outcome in pairs]
        estimator, episode = self._running[0]
        arrays = [np.asarray(value.numpy()) for value in estimator.values(episode).x]
        losses, training_losses = np.mean([outcome.losses for outcome in outcomes], axis=0)
        return Result(
            loss=sum(outcome.loss for outcome in outcomes) / len(outcomes),
            fx=float(losses[-1]),
            x=dict(zip(estimator.binding.variables, arrays, strict=True)),
            losses=losses,
            training_losses=training_losses,
        )

    @np.errstate(all="ignore")
    def _mean_gradients(self, outcomes: list[Outcome]) -> Gradients:
        """A net that has none of an episode's variables has a gradient of zero in it."""
        means = {
            net_id: [np.zeros(weight.shape, weight.dtype.as_numpy_dtype) for weight in weights.values()]
            for net_id, weights in self._weights.items()
        }
        for outcome in outcomes:
            for net_id, gradients in outcome.gradients.items():
                for index, gradient in enumerate(gradients):
                    means[net_id][index] += gradient / len(outcomes)
        return means


class TrainingOptimizer(BoundOptimizer):
    """A BoundOptimizer that also trains its nets, as `MetaOptimizer.meta_minimize` returns it.

    Attributes:
        diverged: How many episodes were cut short.
    """

    def __init__(
        self, assembly: Assembly, length: int, seed: int, options: TrainingOptions, learning_rate: LearningRate
    ) -> None:
        super().__init__(assembly, length, seed, options)
        weights = [weight for own in assembly.weights.values() for weight in own.values()]
        self._updater = Updater(weights, learning_rate, options)
        self.diverged = 0

    def step(self, length: int | None = None) -> Result:
        """Takes one unroll, as `update` does, and one step on the weights.

        If a loss or the meta-gradient isn't finite, the weights stay, and a new episode starts.

        Args:
            length: The unroll's number of steps, in place of `len_unroll`.

        Returns:
            The losses, and where the variables are.

        Raises:
            UserError: If the log objective meets a negative loss, or second derivatives meet batches that don't
                follow the seed.
        """
        is_first_unroll = self._running[0].episode.step == 0
        outcomes = self._unroll(length, differentiate=True)
        result = self._keep(outcomes)
        gradients = [gradient for own in self._mean_gradients(outcomes).values() for gradient in own]
        is_finite = math.isfinite(result.loss) and np.isfinite([result.losses, result.training_losses]).all()
        was_applied = is_finite and self._updater.apply(gradients, is_first_unroll)
        if not was_applied:
            self.diverged += 1
            self.reset()
        return result

    def get_state(self) -> StateTree:
        """With the weights and the episode's number, all that a run needs to go on from an episode's start."""
        return self._updater.get_state() | {"diverged": self.diverged}

    def set_state(self, state: StateTree) -> None:
        """Goes on from what `get_state` returned."""
        self._updater.set_state(state)
        self.diverged = state["diverged"]
