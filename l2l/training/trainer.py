"""Meta-training: the one loop behind `l2l train` and a sweep's trials, with its whole state in one tree."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from l2l._support.naming import Weights
from l2l._support.seeds import derive_seed
from l2l._support.shareable import package_versions
from l2l.checkpoint.legacy import runs as legacy
from l2l.checkpoint.state import StateTree
from l2l.errors import DivergedError, UserError
from l2l.outer.scores import Rank, Score
from l2l.outer.unrolls import UnrollRequest
from l2l.outer.update import OuterOptimizer
from l2l.results.folder import RunFolder
from l2l.specs.settings import TrainSettings
from l2l.tasks.base import Losses
from l2l.training.parallel_episodes import ParallelEpisodes
from l2l.training.plan import RunTasks, evaluation_plan, most_steps
from l2l.training.provenance import training_record
from l2l.training.setup import TrainingSetup
from l2l.training.task_history import TaskHistory, evaluation_columns, mean

_CHECKPOINT_SECONDS = 5
_PATIENCE = 20  # episodes in a row that may diverge
_LEAST_GAIN = 0.01  # as a share of the loss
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


class Best(NamedTuple):
    """The weights that have done best in an evaluation."""

    epoch: int
    rank: Rank
    weights: dict[str, Weights]


class Start(NamedTuple):
    """The losses that the evaluation at epoch 0 found."""

    nets_loss: float  # the evaluation loss of the nets before training
    problem_loss: float  # the loss that its episodes start from


class Progress(NamedTuple):
    """The results of the last epoch."""

    loss: float | None  # its mean final loss, NaN if it diverged, or None before the first epoch
    evaluation: dict[str, float] | None
    checkpoint: StateTree  # a state to save, or None
    notes: list[str]  # of how particles ran, each given once


class Trainer:
    """Trains nets, evaluates them now and then, and keeps the best. Making one checks everything, and writes nothing.

    Args:
        settings: The run's settings.
        tasks: The tasks of these settings, if they have been made already.
        repeat: Numbers that tell it from other runs of these settings. Those start from other weights and train on
            other episodes, but are evaluated on the same ones.

    Attributes:
        diverged: How many episodes were cut short.
    """

    def __init__(self, settings: TrainSettings, tasks: RunTasks | None = None, repeat: tuple[int, ...] = (0,)) -> None:
        seed = derive_seed(settings.seed, "repeat", *repeat)
        self.setup = TrainingSetup(settings, seed, tasks)
        self.settings = settings = self.setup.settings
        self.optimizer = self.setup.optimizer
        self.tasks = self.setup.tasks

        count = len(self.tasks.training.tasks)
        self._plan = evaluation_plan(settings, self.tasks.evaluation)
        self._episodes = ParallelEpisodes(
            settings, derive_seed(seed, "training"), most_steps(settings, self.tasks.training)
        )
        self._outer_optimizer = OuterOptimizer(self.setup.weights.get(), lambda _: self._learning_rate(), settings)
        self._task_history = TaskHistory(count)
        self._record = training_record(settings, self.tasks.training.tasks, repeat)
        self._versions = package_versions()  # as of the last epoch, so that a finished run's files stay the same

        self.epoch = 0
        self.best: Best | None = None
        self.diverged = 0
        self._diverged_in_a_row = 0
        self.evaluated_at = 0
        self._start: Start | None = None
        self._recent_losses: Losses[list[float]] = Losses([], [])  # each epoch's since the last evaluation
        self._last_rank: Rank | None = None

    @property
    def best_loss(self) -> float:
        """The best weights' evaluation loss."""
        return self.best.rank.as_loss if self.best else math.inf

    @property
    def lack_of_gain(self) -> str | None:
        """A message for the user, if the best nets are of no use."""
        if not self._start:
            return None
        if not _has_fallen(self._start.problem_loss, self.best_loss):
            return f"The nets have not learned to lower the loss: episodes start at {self._start.problem_loss:.4g}."
        if not _has_fallen(self._start.nets_loss, self.best_loss):
            return f"Training ended no better than it began, at an evaluation loss of {self._start.nets_loss:.4g}."
        return None

    def run(self, folders: Sequence[RunFolder], should_stop: Callable[[], bool]) -> Iterator[Progress]:
        """Yields once before training, and then after each epoch. It starts and ends with an evaluation.

        Args:
            folders: Each gets the best nets and the last.
            should_stop: Ends the run early, at an epoch's end.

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
            is_overdue = time.monotonic() > last_checkpoint + _CHECKPOINT_SECONDS
            if is_cut_short or (self.epoch and (evaluation or is_overdue)):
                checkpoint = self.get_state()
                last_checkpoint = time.monotonic()
            if is_cut_short and not evaluation:
                evaluation = self.evaluate()  # The checkpoint leaves it out, so a rerun goes on as if never stopped.
            if checkpoint or is_last:
                for folder in folders:
                    self._record_weights_of(self.epoch)
                    self.optimizer.save(folder.last_nets)
                    self.save_best(folder.best_nets)
            yield Progress(loss, evaluation, checkpoint, self._task_history.take_notes())
            if is_last:
                self._raise_if_diverged()
            if is_last or is_cut_short:
                return
            loss = self.run_epoch()

    def run_epoch(self) -> float:
        """Trains for an epoch, and returns the mean final loss of the episodes that ended, or NaN if all diverged."""
        if not self.best and self._starts_from_saved_nets():
            self._keep_if_best(self._plan.rank(self._score()))  # It must not end with worse ones.
        final_losses: list[Losses[float]] = []
        diverged_before = self.diverged
        self._episodes.begin_epoch(self.epoch, self.setup.weights.get())
        for requests in iter(self._episodes.next_requests, []):
            final_losses += self._outer_step(requests)
        self.epoch += 1
        self._versions = package_versions()
        self._diverged_in_a_row = 0 if final_losses else self._diverged_in_a_row + 1
        means = Losses(mean([ended.target for ended in final_losses]), mean([ended.training for ended in final_losses]))
        for recent, loss in zip(self._recent_losses, means, strict=True):
            recent.append(loss if self.diverged == diverged_before else math.nan)  # No mean may gain by a divergence.
        return means.target

    def evaluate(self) -> dict[str, float]:
        """Scores the weights on fixed episodes that training never sees, and keeps them if they are the best."""
        score = self._score()
        rank = self._plan.rank(score)
        self._keep_if_best(rank)
        self._last_rank = rank
        if self.epoch == 0:
            first_steps = [episode._replace(curve=episode.curve[:1], has_diverged=False) for episode in score.episodes]
            self._start = Start(rank.as_loss, self._plan.rank(Score(first_steps)).loss)
        losses = self._recent_losses
        self._recent_losses = Losses([], [])
        self.evaluated_at = self.epoch
        row = {
            "epoch": self.epoch,
            "training_loss": mean(losses.training),
            **({"validation_loss": mean(losses.target)} if self.settings.validates else {}),
            "evaluation_loss": rank.as_loss,
            "best_evaluation_loss": self.best_loss,
            "diverged_episodes": self.diverged,
        }
        return row | self._task_history.take_columns() | evaluation_columns(score, self._plan)

    def restore_best(self) -> None:
        """Gives `optimizer` the best weights in place of the last. The run can't go on after this."""
        if self.best:
            self.optimizer.restore(self.best.weights)
            self._record_weights_of(self.best.epoch)
        self.optimizer.keep_assignments()

    def save_best(self, folder: Path) -> None:
        """Writes the best nets so far, if there has been an evaluation."""
        if not self.best:
            return
        current = self.optimizer.save()
        try:
            self.optimizer.restore(self.best.weights)
            self._record_weights_of(self.best.epoch)
            self.optimizer.save(folder)
        finally:
            self.optimizer.restore(current)

    def get_state(self) -> StateTree:
        """Gives all that the run needs to go on, under the keys that the checkpoint's format fixes."""
        # A plain tuple, since a sweep's driver would load TensorFlow to unpickle a Rank.
        best = self.best and {"epoch": self.best.epoch, "badness": tuple(self.best.rank), "weights": self.best.weights}
        state = {
            "epoch": self.epoch,
            "streak": self._diverged_in_a_row,
            "evaluated_at": self.evaluated_at,
            "weights": self.optimizer.save(),
            "adam": self._outer_optimizer.get_state() | {"diverged": self.diverged},
            "best": best,
            "losses": np.array(self._recent_losses.target),
            "training_losses": np.array(self._recent_losses.training),
            "start": self._start and tuple(self._start),
            "versions": self._versions,
        }
        more = {"lanes": self._episodes.get_state(), "members": self._task_history.get_state()}
        more["is_restored"] = self._record.kind == "restored"
        return state | {key: value for key, value in more.items() if value}

    def set_state(self, state: StateTree, is_another_runs: bool = False) -> None:
        """Goes on from what `get_state` returned. Of another run, it drops what belongs to that one's episodes."""
        if not isinstance(state, dict) or not state.keys() >= legacy.STATE_KEYS:
            raise UserError("it is not a checkpoint of l2l train")
        state = legacy.upgraded_state(state, self.settings.validates)
        self.optimizer.restore(state["weights"])
        if is_another_runs or state.get("is_restored"):
            self._record = self._record.model_copy(update={"kind": "restored"})
        if is_another_runs:
            state = state | {"adam": state["adam"] | {"differences": {}}}
            state |= {"streak": 0, "best": None, "start": None, "lanes": None, "members": {}}
        self._outer_optimizer.set_state(state["adam"])
        self._episodes.set_state(state.get("lanes"), like=self.setup.weights.get())
        self._task_history.set_state(state.get("members", {}))
        self.diverged = state["adam"]["diverged"]
        self.epoch = state["epoch"]
        self._versions = state.get("versions", self._versions)
        self.evaluated_at = state["evaluated_at"]
        self._recent_losses = Losses(state["losses"].tolist(), state["training_losses"].tolist())
        self._start = state["start"] and Start(*state["start"])
        self._diverged_in_a_row = state["streak"]
        best = state["best"]
        self.best = best and Best(best["epoch"], Rank(*best["badness"]), best["weights"])

    def _record_weights_of(self, epoch: int) -> None:
        progress = {"epochs": self.epoch, "kept_epoch": epoch, "versions": self._versions}
        self.optimizer.trainings = [self._record.model_copy(update=progress)]

    def _learning_rate(self) -> float:
        schedule = _SCHEDULES[self.settings.schedule]
        return self.settings.learning_rate * schedule(self.epoch / self.settings.num_epochs)

    def _outer_step(self, requests: list[UnrollRequest]) -> list[Losses[float]]:
        """Takes an unroll in each slot and a step on the weights. Returns the final losses of episodes that ended."""
        is_staggered = self.settings.stagger  # Otherwise the episodes stand or fall together.
        weights = self.setup.weights.get()
        step = self._outer_optimizer.step(self.setup.run_training, weights, requests, skips_diverged=is_staggered)
        self.setup.weights.set(step.weights)
        self.diverged += step.was_used.count(False) if is_staggered else int(not all(step.was_used))

        final_losses = []
        for request, result, was_used in zip(requests, step.results, step.was_used, strict=True):
            self._task_history.add_unroll(request.task, result)
            if not was_used:
                self._episodes.end(request.slot)
                self._task_history.add_loss(request.task, math.nan)
            elif losses := self._episodes.advance(request.slot, result.estimate.losses):
                final_losses.append(losses)
                self._task_history.add_loss(request.task, losses.target)
        self._episodes.end_update(weights)
        return final_losses

    def _score(self) -> Score:
        return self._plan.episodes.score(self.setup.run_evaluation, self.setup.weights.get())

    def _starts_from_saved_nets(self) -> bool:
        return any(net.get("net_path") for net in (self.settings.nets or {}).values())

    def _is_stuck(self) -> bool:
        return self._diverged_in_a_row >= _PATIENCE

    def _is_evaluation_due(self, is_last: bool) -> bool:
        if self.epoch == 0:
            return not self.best
        has_trained_since = self.epoch > self.evaluated_at
        if is_last:
            return has_trained_since or not self.best
        return has_trained_since and self.epoch % self.settings.evaluation_period == 0

    def _keep_if_best(self, rank: Rank) -> None:
        if not self.best or rank < self.best.rank:
            self.best = Best(self.epoch, rank, self.optimizer.save())

    def _raise_if_diverged(self) -> None:
        count = self._diverged_in_a_row
        if self._is_stuck() or count == self.epoch > 0:
            raise DivergedError(f"training diverged in {count} episodes in a row, up to epoch {self.epoch}. {_ADVICE}")
        is_untrained = self.best and self.best.epoch == 0 and not self._starts_from_saved_nets()
        if is_untrained and self._last_rank and self._last_rank.diverged:
            raise DivergedError(f"the trained nets diverged in their last evaluation, and never did better. {_ADVICE}")
        if not math.isfinite(self.best_loss):
            raise DivergedError(f"the nets diverged in every evaluation. {_ADVICE}")


def _has_fallen(before: float, after: float) -> bool:
    return after < before - _LEAST_GAIN * abs(before) if math.isfinite(before) else math.isfinite(after)
