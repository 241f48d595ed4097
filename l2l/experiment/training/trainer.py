"""Meta-training: the one loop behind `l2l train` and a sweep's trials, with its whole state in one tree."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from l2l._support.naming import Weights
from l2l._support.seeds import derive_seed
from l2l.checkpoint.state import StateTree
from l2l.errors import DivergedError, UserError, listing
from l2l.experiment.scores import Rank, Score
from l2l.experiment.settings import TrainSettings
from l2l.experiment.training.episodes import Episodes
from l2l.experiment.training.lanes import Lanes
from l2l.experiment.training.members import MemberRecords, MemberScore, evaluation_columns, mean
from l2l.experiment.training.orders import Order
from l2l.experiment.training.plan import RunProblems, evaluation_plan
from l2l.meta.optimizer import MetaOptimizer
from l2l.meta.unroll.loop import Losses
from l2l.meta.update import Updater
from l2l.nets.weights import set_weights

_CHECKPOINT_SECONDS = 5
_PATIENCE = 20  # episodes in a row that may diverge
_LEAST_GAIN = 0.01  # as a share of the loss
_VERSION_1_KEYS = {"epoch", "streak", "evaluated_at", "weights", "adam", "best", "losses"}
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
    """What the evaluation at epoch 0 found."""

    nets_loss: float  # the evaluation loss of the nets before training
    problem_loss: float  # the loss that its episodes start from


class Folders(NamedTuple):
    """Where a run's nets go."""

    best: Path
    last: Path


class Progress(NamedTuple):
    """What has happened since the last episode began."""

    loss: float | None  # its final loss, NaN if it diverged, or None before the first
    evaluation: dict[str, float] | None
    checkpoint: StateTree  # a state to save, or None
    notes: list[str]  # of how particles ran, each given once


class Trainer:
    """Making one checks everything, and writes nothing.

    Args:
        settings: The run's.
        problems: Those of the settings, if they have been bound already.
        repeat: Numbers that tell it from other runs of these settings. Those start from other weights and train on
            other episodes, but are evaluated on the same ones.

    Attributes:
        diverged: How many episodes were cut short.
    """

    def __init__(
        self, settings: TrainSettings, problems: RunProblems | None = None, repeat: tuple[int, ...] = (0,)
    ) -> None:
        seed = derive_seed(settings.seed, "repeat", *repeat)
        self.episodes = Episodes(settings, seed, problems)
        self.settings = settings = self.episodes.settings
        self.optimizer = self.episodes.optimizer
        self.problems = self.episodes.problems
        self.backend = self.episodes.backend
        self.split = self.problems.training.split

        members = len(self.problems.training.bindings)
        self._plan = evaluation_plan(settings, self.problems.evaluation.bindings)
        self._lanes = Lanes(settings, derive_seed(seed, "training"), members)
        self._updater = Updater(self.episodes.weights, lambda updates: self._learning_rate(), settings)
        self._members = MemberRecords(members)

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
        """What to tell the user, if the best nets are of no use."""
        if not self._start:
            return None
        if not _has_fallen(self._start.problem_loss, self.best_loss):
            return f"The nets have not learned to lower the loss: episodes start at {self._start.problem_loss:.4g}."
        if not _has_fallen(self._start.nets_loss, self.best_loss):
            return f"Training ended no better than it began, at an evaluation loss of {self._start.nets_loss:.4g}."
        return None

    def run(self, folders: Sequence[Folders], should_stop: Callable[[], bool]) -> Iterator[Progress]:
        """Yields once before training, and then after each episode. It starts and ends with an evaluation.

        Args:
            folders: Each gets the best nets and the last.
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
            is_overdue = time.monotonic() > last_checkpoint + _CHECKPOINT_SECONDS
            if is_cut_short or (self.epoch and (evaluation or is_overdue)):
                checkpoint = self.get_state()
                last_checkpoint = time.monotonic()
            if is_cut_short and not evaluation:
                evaluation = self.evaluate()  # The checkpoint leaves it out, so a rerun goes on as if never stopped.
            if checkpoint or is_last:
                for own in folders:
                    self.optimizer.save(own.last)
                    self.save_best(own.best)
            yield Progress(loss, evaluation, checkpoint, self._members.take_notes())
            if is_last:
                self._raise_if_diverged()
            if is_last or is_cut_short:
                return
            loss = self.run_epoch()

    def run_epoch(self) -> float:
        """Returns the mean final loss of the episodes that ended in it, or NaN if they all diverged."""
        if not self.best and self._starts_from_saved_nets():
            self._keep_if_best(self._rank_of(self.episodes.evaluate(self._plan)))  # It must not end with worse ones.
        final_losses: list[Losses[float]] = []
        diverged_before = self.diverged
        self._lanes.begin_epoch(self.epoch, self.episodes.weight_arrays())
        for orders in iter(self._lanes.next_orders, []):
            final_losses += self._update(orders)
        self.epoch += 1
        self._diverged_in_a_row = 0 if final_losses else self._diverged_in_a_row + 1
        means = Losses(mean([own.target for own in final_losses]), mean([own.training for own in final_losses]))
        for recent, loss in zip(self._recent_losses, means, strict=True):
            recent.append(loss if self.diverged == diverged_before else math.nan)  # No mean may gain by a divergence.
        return means.target

    def evaluate(self) -> dict[str, float]:
        """Scores the weights on fixed episodes that training never sees, and keeps them if they are the best."""
        scores = self.episodes.evaluate(self._plan)
        rank = self._rank_of(scores)
        self._keep_if_best(rank)
        self._last_rank = rank
        if self.epoch == 0:
            first_steps = [own.score._replace(curve=own.score.curve[:1], has_diverged=False) for own in scores]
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
        return row | self._members.take_columns() | evaluation_columns(scores, self._plan)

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
        """All that the run needs to go on."""
        # A plain tuple, since a sweep's driver would load TensorFlow to unpickle a Rank.
        best = self.best and {"epoch": self.best.epoch, "badness": tuple(self.best.rank), "weights": self.best.weights}
        state = {
            "epoch": self.epoch,
            "streak": self._diverged_in_a_row,
            "evaluated_at": self.evaluated_at,
            "weights": self.optimizer.save(),
            "adam": self._updater.get_state() | {"diverged": self.diverged},
            "best": best,
            "losses": np.array(self._recent_losses.target),
            "training_losses": np.array(self._recent_losses.training),
            "start": self._start and tuple(self._start),
        }
        more = {"lanes": self._lanes.get_state(), "members": self._members.get_state()}
        return state | {key: value for key, value in more.items() if value}

    def set_state(self, state: StateTree, is_another_runs: bool = False) -> None:
        """Goes on from what `get_state` returned. Of another run, it drops what belongs to that one's episodes."""
        if not isinstance(state, dict) or not state.keys() >= _VERSION_1_KEYS:
            raise UserError("it is not a checkpoint of l2l train")
        self._set_weights(state["weights"])
        if is_another_runs:
            state = state | {"adam": state["adam"] | {"differences": {}}}
            state |= {"streak": 0, "best": None, "start": None, "lanes": None, "members": {}}
        self._updater.set_state(state["adam"])
        self._lanes.set_state(state.get("lanes"))
        self._members.set_state(state.get("members", {}))
        self.diverged = state["adam"]["diverged"]
        self.epoch = state["epoch"]
        self.evaluated_at = state["evaluated_at"]
        unknown = state["losses"] * math.nan if self.settings.validates else state["losses"]  # in version 1
        self._recent_losses = Losses(state["losses"].tolist(), state.get("training_losses", unknown).tolist())
        self._start = state.get("start") and Start(*state["start"])
        self._diverged_in_a_row = state["streak"]
        best = state["best"]
        self.best = best and Best(best["epoch"], Rank(*best["badness"]), best["weights"])

    def _learning_rate(self) -> float:
        schedule = _SCHEDULES[self.settings.schedule]
        return self.settings.learning_rate * schedule(self.epoch / self.settings.num_epochs)

    def _update(self, orders: list[Order]) -> list[Losses[float]]:
        """Takes an unroll in each lane and a step on the weights. Returns the final losses of episodes that ended."""
        weights = self.episodes.weight_arrays()
        estimates = {}
        for order, report in zip(orders, self.episodes.run(orders, weights), strict=True):
            self._members.add_report(order.member, report)
            # Episodes that are in step stand or fall together.
            if report.estimate.is_finite or not self.settings.stagger:
                estimates[order.lane] = report.estimate
        members = [order.member for order in orders if order.lane in estimates]
        if not self._updater.learn(members, list(estimates.values()), is_first_unroll=orders[0].step == 0):
            estimates = {}
        self.diverged += len(orders) - len(estimates) if self.settings.stagger else int(not estimates)

        final_losses = []
        for order in orders:
            if order.lane not in estimates:
                self._lanes.end(order.lane)
                self._members.add_loss(order.member, math.nan)
                continue
            losses = self._lanes.advance(order.lane, estimates[order.lane].losses)
            if losses is not None:
                final_losses.append(losses)
                self._members.add_loss(order.member, losses.target)
        self._lanes.end_update(weights)
        return final_losses

    def _rank_of(self, scores: list[MemberScore]) -> Rank:
        return self._plan.rank(Score([own.score for own in scores]))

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

    def _set_weights(self, weights: dict[str, Weights]) -> None:
        nets = self.optimizer.nets
        if weights.keys() != nets.keys():
            raise UserError(f"it holds the nets {listing(weights)}, but this run has {listing(nets)}")
        for net_id, net in nets.items():
            set_weights(net, weights[net_id])


def _has_fallen(before: float, after: float) -> bool:
    return after < before - _LEAST_GAIN * abs(before) if math.isfinite(before) else math.isfinite(after)
