"""An optimizer bound to a problem: what `meta_loss` and `meta_minimize` return."""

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
from l2l.meta.binding.binding import Binding
from l2l.meta.estimators.base import Estimator, Outcome
from l2l.meta.options import Length
from l2l.meta.order import lot_of
from l2l.meta.traces import Trace, trace
from l2l.meta.unroll.loop import Episode
from l2l.meta.update import Updater, mean_gradients


@dataclass(frozen=True)
class Result:
    """One unroll. With several episodes or particles, the losses are their means, and `x` is the first episode's.

    Attributes:
        loss: The meta-loss.
        fx: The target's loss after the last step, f_T.
        x: The variables after the last step, by name.
        losses: The target's, f_0 … f_T. A `step` of evolution strategies on the `final` objective has no use for
            the validation losses before f_T, and leaves them as NaN.
        training_losses: Those that the steps followed. Under the training target, they are `losses`.
    """

    loss: float
    fx: float
    x: dict[str, np.ndarray]
    losses: np.ndarray
    training_losses: np.ndarray


class _Running(NamedTuple):
    member: int
    estimator: Estimator
    episode: Episode


class _UnpackingError(UserError, TypeError):
    pass


class BoundOptimizer:
    """Nets bound to a problem, as `MetaOptimizer.meta_loss` returns them. It starts out reset.

    Attributes:
        backend: What runs the nets: `fused` or `tensorflow`.
        path: In words, how the particles of the last unroll's first episode ran. It is None without particles.
    """

    def __init__(self, assembly: Assembly, bindings: list[Binding], length: int, seed: int) -> None:
        self.backend = assembly.wiring.backend
        self.path: str | None = None
        self._estimators = assembly.estimators(bindings)
        self._weights = assembly.weights
        self._length = length
        self._seed = seed
        self._episodes_per_update = assembly.wiring.options.episodes_per_update
        self._horizon: int | None = None
        self.reset(0)

    def reset(self, episode: int | None = None, horizon: int | None = None) -> None:
        """Starts an episode: new start values and data, and the nets' first states.

        Args:
            episode: Its number, which with the seed fixes all of its draws. By default it is the next.
            horizon: The number of steps that the nets are told it has. It holds until another is given.
        """
        if horizon is not None:
            self._horizon = check(Length, horizon, "horizon")
        self._number: int = self._number + 1 if episode is None else check(Whole, episode, "episode")
        first = self._number * self._episodes_per_update
        self._running = [self._start(index) for index in range(first, first + self._episodes_per_update)]

    def reseed(self, seed: int) -> None:
        """Starts episode 0 of another seed, and keeps the graphs."""
        self._seed = seed
        self.reset(0)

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
            for running in self._running:
                stack.enter_context(running.estimator.binding.untouched())
            outcomes = self._unroll(None, differentiate=True)
        gradients = mean_gradients(self._weights, [outcome.estimate.gradients for outcome in outcomes])
        return {key: nested(dict(zip(self._weights[key], own, strict=True))) for key, own in gradients.items()}

    def metrics(self) -> dict[str, float]:
        """What the problem reports besides its loss, where the first episode stands.

        Returns:
            Its metrics by name. There are none unless it has a `metrics` parameter.
        """
        _, estimator, episode = self._running[0]
        return estimator.binding.metrics(estimator.values(episode), derive_seed(episode.key, "metrics"))

    def trace(self) -> dict[str, Trace]:
        """What each step of the first episode's next unroll does to each variable. Nothing changes."""
        _, estimator, episode = self._running[0]
        return trace(estimator, episode, self._length)

    def __iter__(self) -> NoReturn:
        raise _UnpackingError(
            "this is one object, where the original gave `step, update, reset, fx, x`: keep it whole, "
            "call its reset(), update() and step(), and read fx and x from what these return"
        )

    def _start(self, index: int) -> _Running:
        member, key = lot_of(self._seed, index, len(self._estimators))
        estimator = self._estimators[member]
        return _Running(member, estimator, estimator.start(key)._replace(horizon=self._horizon))

    def _unroll(self, length: int | None, differentiate: bool) -> list[Outcome]:
        length = self._length if length is None else check(Length, length, "length")
        outcomes = [estimator.run(episode, length, differentiate) for _, estimator, episode in self._running]
        self.path = outcomes[0].estimate.path
        return outcomes

    @np.errstate(all="ignore")
    def _keep(self, outcomes: list[Outcome]) -> Result:
        pairs = zip(self._running, outcomes, strict=True)
        self._running = [running._replace(episode=outcome.episode) for running, outcome in pairs]
        _, estimator, episode = self._running[0]
        arrays = [np.asarray(value.numpy()) for value in estimator.values(episode).x]
        losses, training_losses = np.mean([outcome.estimate.losses for outcome in outcomes], axis=0)
        return Result(
            loss=sum(outcome.estimate.loss for outcome in outcomes) / len(outcomes),
            fx=float(losses[-1]),
            x=dict(zip(estimator.binding.variables, arrays, strict=True)),
            losses=losses,
            training_losses=training_losses,
        )


class TrainingOptimizer(BoundOptimizer):
    """A BoundOptimizer that also trains its nets, as `MetaOptimizer.meta_minimize` returns it.

    Attributes:
        diverged: How many episodes were cut short.
    """

    def __init__(self, assembly: Assembly, bindings: list[Binding], length: int, seed: int, updater: Updater) -> None:
        super().__init__(assembly, bindings, length, seed)
        self._updater = updater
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
        members = [running.member for running in self._running]
        if not self._updater.learn(members, [outcome.estimate for outcome in outcomes], is_first_unroll):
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
