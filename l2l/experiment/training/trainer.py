"""Meta-training: the one loop behind `l2l train` and a sweep's trials, with its whole state in one tree."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l._support.naming import Weights
from l2l._support.seeds import derive_seed, seeded_globals
from l2l.checkpoint.state import StateTree
from l2l.errors import DivergedError, UserError, inside, listing
from l2l.experiment.net_specs import new_optimizer
from l2l.experiment.problem_specs import BoundProblems, bound
from l2l.experiment.scores import Rank, final_loss, score
from l2l.experiment.settings import TrainSettings
from l2l.meta.binding.binding import Binding
from l2l.meta.optimizer import MetaOptimizer
from l2l.meta.options import TrainingOptions
from l2l.nets.weights import set_weights

_CHECKPOINT_SECONDS = 5
_PATIENCE = 20  # episodes in a row that may diverge
_ADVICE = (
    "Try a smaller `scale` in net_options, LogAndSign preprocessing, a lower learning_rate, clip_norm "
    "or a shorter unroll_length."
)

# The share of the learning rate that is left, given the share of the run that has passed.
_SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda passed: 1.0,
    "linear": lambda passed: min(1.0, 2 * (1 - passed)),
    "cosine": lambda passed: (1 + math.cos(math.pi * passed)) / 2,
}


class RunProblems(NamedTuple):
    """The problems to train on, and those to choose the weights on."""

    training: BoundProblems
    evaluation: BoundProblems


class Best(NamedTuple):
    """The weights that have done best in an evaluation."""

    epoch: int
    rank: Rank
    weights: dict[str, Weights]


class Progress(NamedTuple):
    """What has happened since the last episode began."""

    loss: float | None  # its final loss, NaN if it diverged, or None before the first
    evaluation: dict[str, float] | None
    checkpoint: StateTree  # a state to save, or None


class EvaluationPlan(NamedTuple):
    """The episodes that a run's weights are chosen on, and how their losses are averaged."""

    seed: int
    episodes: int
    is_geometric: bool


def evaluation_plan(settings: TrainSettings, bindings: list[Binding]) -> EvaluationPlan:
    """It covers every member of a family."""
    return EvaluationPlan(
        seed=derive_seed(settings.seed, "validation"),
        episodes=max(settings.evaluation_epochs, len(bindings)),
        is_geometric=settings.objective == "log" and len(bindings) > 1,
    )


def bind_problems(settings: TrainSettings) -> RunProblems:
    """Loads the data, and traces the problems."""
    with inside("problem"):
        training = bound(settings.problem, settings)
    if settings.evaluation_problem is None:
        return RunProblems(training, training)
    with inside("evaluation_problem"):
        return RunProblems(training, bound(settings.evaluation_problem, settings))


class Trainer:
    """Making one checks everything, and writes nothing.

    Args:
        settings: The run's.
        problems: Those of the settings, if they have been bound already.
        repeat: Numbers that tell it from other runs of these settings. Those start from other weights and train on
            other episodes, but are evaluated on the same ones.
    """

    def __init__(
        self, settings: TrainSettings, problems: RunProblems | None = None, repeat: tuple[int, ...] = (0,)
    ) -> None:
        self.settings = settings
        seed = derive_seed(settings.seed, "repeat", *repeat)
        tf.random.set_seed(seed)
        with seeded_globals(seed):
            self.optimizer, assignments = new_optimizer(settings)
        self.problems = problems or bind_problems(settings)

        held_out = self.problems.evaluation.bindings
        self._plan = evaluation_plan(settings, held_out)
        self._evaluation = self.optimizer.meta_loss(
            held_out,
            settings.num_steps,
            assignments,
            seed=self._plan.seed,
            backend=settings.backend,
            objective="log" if self._plan.is_geometric else "sum",  # for its check of the losses
        )
        self._training = self.optimizer.meta_minimize(
            self.problems.training.bindings,
            settings.unroll_length,
            lambda updates: self._learning_rate(),
            assignments,
            seed=derive_seed(seed, "training"),
            **{name: getattr(settings, name) for name in TrainingOptions.model_fields},
        )
        self.backend = self._training.backend
        self.split = self.problems.training.split

        self.epoch = 0
        self.best: Best | None = None
        self._diverged_in_a_row = 0
        self.evaluated_at = 0
        self._recent_losses: list[float] = []  # since the last evaluation

    @property
    def diverged(self) -> int:
        """How many episodes were cut short."""
        return self._training.diverged

    @property
    def best_loss(self) -> float:
        """The best weights' evaluation loss."""
        return self.best.rank.as_loss if self.best else math.inf

    def run(self, folders: Sequence[Path], should_stop: Callable[[], bool]) -> Iterator[Progress]:
        """Yields once before training, and then after each episode. It ends with an evaluation and saved nets.

        Args:
            folders: Each gets the best nets.
            should_stop: Ends the run early, at an episode's end.

        Raises:
            DivergedError: If training kept diverging, or no evaluation was finite.
        """
        loss = None
        last_checkpoint = time.monotonic()
        while True:
            is_last = self.epoch >= self.settings.num_epochs or self._is_stuck()
            evaluation = self.evaluate() if self._is_evaluation_due(is_last) else None
            is_cut_short = not is_last and should_stop()
            checkpoint = None
            if evaluation or is_cut_short or time.monotonic() > last_checkpoint + _CHECKPOINT_SECONDS:
                checkpoint = self.get_state()
                last_checkpoint = time.monotonic()
            if is_cut_short and not evaluation:
                evaluation = self.evaluate()  # The checkpoint leaves it out, so a rerun goes on as if never stopped.
            if evaluation or is_last:
                for folder in folders:
                    self.save_best(folder)
            yield Progress(loss, evaluation, checkpoint)
            if is_last:
                self._raise_if_diverged()
            if is_last or is_cut_short:
                return
            loss = self.run_episode()

    def run_episode(self) -> float:
        """Returns its final loss, or NaN if it diverged."""
        if not self.best and self._starts_from_saved_nets():
            self._keep_if_best()  # Going on from trained nets must not end with worse ones.
        steps = self._horizon()
        diverged_before = self.diverged
        losses: list[float] = []
        self._training.reset(self.epoch)
        while len(losses) < steps and self.diverged == diverged_before:
            result = self._training.step(min(self.settings.unroll_length, steps - len(losses)))
            losses += result.losses[:-1].tolist()
        self.epoch += 1
        if self.diverged > diverged_before:
            self._diverged_in_a_row += 1
            return math.nan
        self._diverged_in_a_row = 0
        loss = final_loss(losses)
        self._recent_losses.append(loss)
        return loss

    def evaluate(self) -> dict[str, float]:
        """Scores the weights on fixed episodes that training never sees, and keeps them if they are the best."""
        rank = self._keep_if_best()
        losses = self._recent_losses
        self._recent_losses = []
        self.evaluated_at = self.epoch
        return {
            "epoch": self.epoch,
            "training_loss": sum(losses) / len(losses) if losses else math.nan,
            "evaluation_loss": rank.as_loss,
            "best_evaluation_loss": self.best_loss,
            "diverged_episodes": self.diverged,
        }

    def rank(self) -> Rank:
        """How the weights do on those episodes. Nothing changes."""
        return score(self._evaluation, self._plan.episodes).rank(self._plan.is_geometric)

    def best_optimizer(self) -> MetaOptimizer:
        """The optimizer, with the best weights in place of the last. The run can't go on after this."""
        if self.best:
            self._set_weights(self.best.weights)
        self.optimizer.keep_assignments()
        return self.optimizer

    def save_best(self, folder: Path) -> None:
        """Writes the best nets so far, if there has been an evaluation."""
        if not self.best:
            return
        current = self.optimizer.save()
        try:
            self._set_weights(self.best.weights)
            self.optimizer.save(folder)
        finally:
            self._set_weights(current)

    def get_state(self) -> StateTree:
        """All that the run needs to go on. Its keys are those of version 1 of checkpoints."""
        # A plain tuple, since a sweep's driver would load TensorFlow to unpickle a Rank.
        best = self.best and {"epoch": self.best.epoch, "badness": tuple(self.best.rank), "weights": self.best.weights}
        return {
            "epoch": self.epoch,
            "streak": self._diverged_in_a_row,
            "evaluated_at": self.evaluated_at,
            "weights": self.optimizer.save(),
            "adam": self._training.get_state(),
            "best": best,
            "losses": np.array(self._recent_losses),
        }

    def set_state(self, state: StateTree, is_another_runs: bool = False) -> None:
        """Goes on from what `get_state` returned. Another run's best is dropped, as other episodes scored it."""
        if not isinstance(state, dict) or state.keys() != self.get_state().keys():
            raise UserError("it is not a checkpoint of l2l train")
        self._set_weights(state["weights"])
        self._training.set_state(state["adam"])
        self.epoch = state["epoch"]
        self.evaluated_at = state["evaluated_at"]
        self._recent_losses = state["losses"].tolist()
        self._diverged_in_a_row = 0 if is_another_runs else state["streak"]
        best = None if is_another_runs else state["best"]
        self.best = best and Best(best["epoch"], Rank(*best["badness"]), best["weights"])

    def _learning_rate(self) -> float:
        schedule = _SCHEDULES[self.settings.schedule]
        return self.settings.learning_rate * schedule(self.epoch / self.settings.num_epochs)

    def _horizon(self) -> int:
        """It grows geometrically over the first half of the run."""
        last = self.settings.num_steps
        first = self.settings.first_num_steps or last
        growth = min(1.0, 2 * self.epoch / self.settings.num_epochs)
        return round(first * (last / first) ** growth)

    def _starts_from_saved_nets(self) -> bool:
        return any(net.get("net_path") for net in (self.settings.nets or {}).values())

    def _is_stuck(self) -> bool:
        return self._diverged_in_a_row >= _PATIENCE

    def _is_evaluation_due(self, is_last: bool) -> bool:
        has_trained_since = self.epoch > self.evaluated_at
        if is_last:
            return has_trained_since or not self.best
        return has_trained_since and self.epoch % self.settings.evaluation_period == 0

    def _keep_if_best(self) -> Rank:
        rank = self.rank()
        if not self.best or rank < self.best.rank:
            self.best = Best(self.epoch, rank, self.optimizer.save())
        return rank

    def _raise_if_diverged(self) -> None:
        count = self._diverged_in_a_row
        if self._is_stuck() or count == self.epoch > 0:
            raise DivergedError(f"training diverged in {count} episodes in a row, up to epoch {self.epoch}. {_ADVICE}")
        if not math.isfinite(self.best_loss):
            raise DivergedError(f"the nets diverged in every evaluation. {_ADVICE}")

    def _set_weights(self, weights: dict[str, Weights]) -> None:
        nets = self.optimizer.nets
        if weights.keys() != nets.keys():
            raise UserError(f"it holds the nets {listing(weights)}, but this run has {listing(nets)}")
        for net_id, net in nets.items():
            set_weights(net, weights[net_id])
