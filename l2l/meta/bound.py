"""An optimizer bound to a problem: what `meta_loss` and `meta_minimize` return."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from l2l._support.naming import Weights, nested
from l2l._support.validation import Whole, check
from l2l.errors import UserError
from l2l.nets.weights import TrainedWeights
from l2l.outer.estimators import backend_of, check_estimator, new_estimators
from l2l.outer.unrolls import Unroller, UnrollRequest, UnrollResult
from l2l.outer.update import LearningRate, OuterOptimizer, mean_gradients
from l2l.tasks.base import Episode, InnerLoop, InnerOptimizer, Task
from l2l.tasks.options import Length, TrainingOptions, UnrollOptions
from l2l.tasks.sampling import sample_episode


@dataclass(frozen=True)
class Result:
    """The result of one unroll.

    With several episodes or particles, the losses are their means, and `x` is the first episode's.

    Attributes:
        loss: The meta-loss.
        fx: The target's loss after the last step, f_T.
        x: The variables after the last step, by name.
        losses: The target's losses, f_0 … f_T. A `step` of evolution strategies on the `final` objective has no use for
            the validation losses before f_T, and leaves them as NaN.
        training_losses: The losses whose gradients the steps followed. Under the training target, they are `losses`.
    """

    loss: float
    fx: float
    x: dict[str, np.ndarray]
    losses: np.ndarray
    training_losses: np.ndarray


class _UnpackingError(UserError, TypeError):
    pass


class BoundOptimizer:
    """Nets bound to a problem, as `MetaOptimizer.meta_loss` returns them. It starts out reset.

    Attributes:
        backend: What runs the nets: `fused`, `tensorflow` or `torch`.
        path: In words, how the particles of the last unroll's first episode ran. It is None without particles.
    """

    def __init__(
        self, tasks: list[Task], optimizer: InnerOptimizer, options: UnrollOptions, unroll_length: int, seed: int
    ) -> None:
        self._tasks = tasks
        self._options = options
        self._estimators = new_estimators(tasks, optimizer, options)
        self._unroller = Unroller(self._estimators.__getitem__)
        self._weights = TrainedWeights(optimizer.nets)
        self._unroll_length = unroll_length
        self._seed = seed
        self._episodes_per_update = options.episodes_per_update
        self._horizon: int | None = None
        self.backend = backend_of(self._estimators)
        self.path: str | None = None
        self.reset(0)

    def reset(self, episode: int | None = None, horizon: int | None = None) -> None:
        """Starts an episode: new start values and data, and the nets' first states.

        Args:
            episode: Its number, which with the seed fixes all of its draws. By default it is the next.
            horizon: The number of steps that the nets plan for. It holds until another is given.
        """
        if horizon is not None:
            self._horizon = check(Length, horizon, "horizon")
        self._number: int = self._number + 1 if episode is None else check(Whole, episode, "episode")
        first = self._number * self._episodes_per_update
        numbers = range(first, first + self._episodes_per_update)
        self._samples = [sample_episode(self._seed, number, len(self._tasks)) for number in numbers]
        for slot, (task, key) in enumerate(self._samples):
            self._unroller.episodes[slot] = self._estimators[task].loop.start(key, self._horizon)

    def update(self, length: int | None = None) -> Result:
        """Takes one unroll, and keeps where it ended. The weights don't change.

        Args:
            length: Its number of steps, in place of `len_unroll`.

        Returns:
            The losses, and where the variables are.
        """
        return self._result(self._unroller(self._weights.get(), self._requests(length)))

    def gradients(self) -> dict[str, Weights]:
        """Computes the next unroll's meta-gradient. Nothing changes.

        Returns:
            `{net id: {layer: {field: array}}}`, for each net that has weights.
        """
        check_estimator(self._tasks, self._options)
        weights = self._weights.get()
        by_episode = []
        with ExitStack() as stack:
            for slot, (task, _) in enumerate(self._samples):
                stack.enter_context(self._tasks[task].untouched())
                episode = self._unroller.episodes[slot]
                _, estimate = self._estimators[task].run(weights, episode, self._unroll_length, differentiate=True)
                by_episode.append(estimate)
        self.path = by_episode[0].path
        means = mean_gradients(weights, [estimate.gradients for estimate in by_episode])
        return {
            key: nested(dict(zip(names, means[key], strict=True))) for key, names in self._weights.variables.items()
        }

    def metrics(self) -> dict[str, float]:
        """Measures what the problem reports besides its loss, where the first episode stands.

        Returns:
            Its metrics by name. There are none unless it has a `metrics` parameter.
        """
        loop, episode = self._first_episode()
        return loop.metrics(episode)

    def __iter__(self) -> NoReturn:
        raise _UnpackingError(
            "this is one object, where the original gave `step, update, reset, fx, x`: keep it whole, "
            "call its reset(), update() and step(), and read fx and x from what these return"
        )

    def _first_episode(self) -> tuple[InnerLoop, Episode]:
        return self._estimators[self._samples[0].task].loop, self._unroller.episodes[0]

    def _requests(self, length: int | None) -> list[UnrollRequest]:
        length = self._unroll_length if length is None else check(Length, length, "length")
        return [
            UnrollRequest(task, key, self._horizon, length, slot, self._unroller.episodes[slot].step, is_last=False)
            for slot, (task, key) in enumerate(self._samples)
        ]

    @np.errstate(all="ignore")
    def _result(self, results: list[UnrollResult]) -> Result:
        estimates = [result.estimate for result in results]
        self.path = estimates[0].path
        loop, episode = self._first_episode()
        losses, training_losses = np.mean([estimate.losses for estimate in estimates], axis=0)
        return Result(
            loss=sum(estimate.loss for estimate in estimates) / len(estimates),
            fx=float(losses[-1]),
            x=loop.variables(episode),
            losses=losses,
            training_losses=training_losses,
        )


class TrainingOptimizer(BoundOptimizer):
    """A BoundOptimizer that also trains its nets, as `MetaOptimizer.meta_minimize` returns it.

    Attributes:
        diverged: How many episodes were cut short.
    """

    def __init__(
        self,
        tasks: list[Task],
        optimizer: InnerOptimizer,
        options: TrainingOptions,
        unroll_length: int,
        seed: int,
        learning_rate: LearningRate,
        on_update: Callable[[int], None],
    ) -> None:
        super().__init__(tasks, optimizer, options, unroll_length, seed)
        check_estimator(tasks, options)
        self._outer_optimizer = OuterOptimizer(self._weights.get(), learning_rate, options)
        self._on_update = on_update  # It is told how far the episodes have come.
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
        step = self._outer_optimizer.step(self._unroller, self._weights.get(), self._requests(length))
        result = self._result(step.results)
        if all(step.was_used):
            self._weights.set(step.weights)
            self._on_update(self._unroller.episodes[0].step)
        else:
            self.diverged += 1
            self.reset()
        return result
