"""The task contract: all that evaluation and evolution strategies need of a problem, in any framework."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from l2l.nets.assignments import Model, NamesByNet
from l2l.nets.stepper import Chosen
from l2l.tasks.options import RunSize, UnrollOptions

NetWeights = dict[str, list[np.ndarray]]  # each net's trained weights, or their gradients, by net id
Series = TypeVar("Series")

TENSORFLOW = "TensorFlow"
PYTORCH = "PyTorch"


@dataclass(frozen=True, eq=False)
class InnerOptimizer:
    """The optimizer that steps a task's variables. Its weights are given to each unroll.

    Attributes:
        nets: By id. Each is a `Rule`, a net that holds one, or is written in the task's own framework.
        variables: The names of each net's variables. A task ignores those that it doesn't have.
        uses_layouts: Whether nets see attention kernels and depthwise filters as `l2l.nets.layouts` reshapes them.
    """

    nets: Mapping[str, Any]
    variables: NamesByNet
    uses_layouts: bool = True


class Episode(NamedTuple):
    """One run of an optimizer on a task, at some step.

    An unroll returns a new episode, and leaves the old as it was.
    """

    key: int  # fixes the start values and the batches
    horizon: int | None  # the number of steps that the nets plan for
    step: int
    state: Any  # the task's variables and the nets' states, as the task's framework holds them
    noise: NetWeights | None = None  # the sum of the perturbations so far, under evolution strategies


class Losses(NamedTuple, Generic[Series]):
    """An unroll's losses f_0 … f_T. The target is the validation loss, or else the training loss again."""

    target: Series
    training: Series


class InnerLoop(Protocol):
    """One optimizer on one task.

    Attributes:
        net_ids: The nets that step some of the task's variables.
        backend: The name of what runs the nets.
        path: In words, how the particles ran in the last unroll. It is None without particles.
    """

    net_ids: list[str]
    backend: str
    path: str | None

    def start(self, key: int, horizon: int | None) -> Episode:
        """Starts an episode, whose random draws `key` fixes."""

    def unroll(
        self, weights: NetWeights, episode: Episode, length: int, only_last_target: bool = False
    ) -> tuple[Episode, Losses[np.ndarray]]:
        """Takes `length` steps. A net that `weights` leaves out keeps its own.

        With `only_last_target`, the losses before f_T aren't reported: the validation losses may be NaN, and the
        training losses needn't be those of averaged weights.
        """

    def variables(self, episode: Episode) -> dict[str, np.ndarray]:
        """Gives the task's variables by name."""

    def gradients(self, episode: Episode) -> dict[str, np.ndarray]:
        """Gives the training gradients that the next step will follow, by the variables' names."""

    def feature_moments(self, episode: Episode) -> dict[str, np.ndarray]:
        """Gives each net's mean of f·fᵀ over the last unroll, where f is its `Rule.last_features` and then 1."""

    def metrics(self, episode: Episode) -> dict[str, float]:
        """Gives what the task reports besides its loss, such as a test accuracy."""


class DifferentiableLoop(InnerLoop, Protocol):
    """An inner loop that backpropagation can go through, as a TensorFlow task's can."""

    def differentiate(
        self, weights: NetWeights, episode: Episode, length: int
    ) -> tuple[Episode, Losses[np.ndarray], NetWeights]:
        """Takes an unroll, and also returns its meta-loss's gradient by the weights."""


@runtime_checkable
class InspectableLoop(InnerLoop, Protocol):
    """An inner loop that can show what its nets would do next. The episode stays where it is."""

    def hyperparameters(self, weights: NetWeights, episode: Episode) -> Chosen:
        """Gives the nets' `Rule.hyperparameters`, by the variables' names."""

    def proposed_steps(
        self, weights: NetWeights, episode: Episode, gradients: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Gives the steps that the variables with nets would take next, if these were the gradients."""


class Task(Protocol):
    """A problem that episodes can be run on.

    Attributes:
        framework: `TENSORFLOW` or `PYTORCH`.
        model: The names and shapes of its variables.
        validates: Whether its target is the validation loss.
        most_steps: The longest episode that a training may run on it, if there is a limit.
    """

    framework: str
    model: Model
    validates: bool
    most_steps: int | None

    def inner_loop(self, optimizer: InnerOptimizer, options: UnrollOptions) -> InnerLoop:
        """Prepares to run an optimizer."""

    def particle_loop(self, optimizer: InnerOptimizer, options: UnrollOptions, run_size: RunSize) -> InnerLoop:
        """Prepares to run `options.particles` copies of an optimizer, from the same start and on the same batches.

        Each weight then has a first axis of particles, and the losses a last one. Variables and metrics are those of
        the particles' mean.
        """

    def adopt(self, make: Callable[..., object], rate: float) -> InnerOptimizer:
        """Wraps the optimizer of the task's framework that a user's function makes at a rate, or raises a UserError."""

    def untouched(self) -> AbstractContextManager[None]:
        """Undoes what the episodes that are run within do to the user's own counters."""

    def require_repeatable(self, who_needs: str) -> None:
        """Raises a UserError if the same key can give other batches."""

    def warn_if_unseeded(self) -> None:
        """Warns a user who gave a seed, if the batches come from something that it can't fix."""

    def supports_second_derivatives(self) -> bool:
        """Tells whether backpropagation can go through the task's gradients."""

    def probe(self) -> list[float]:
        """Gives the norms of some losses and gradients, by which a task is recognized. It is empty if they vary."""


def most_parameters(tasks: list[Task]) -> int:
    """Counts the parameters that the largest of these tasks trains."""
    return max(sum(map(math.prod, task.model.shapes.values())) for task in tasks)


def flat_weights(weights: NetWeights) -> list[np.ndarray]:
    """Lists the weights of all nets, in order."""
    return [array for arrays in weights.values() for array in arrays]


def weights_like(arrays: list[np.ndarray], like: NetWeights) -> NetWeights:
    """Sorts a list from `flat_weights` back into nets."""
    remaining = iter(arrays)
    return {net_id: [next(remaining) for _ in examples] for net_id, examples in like.items()}
