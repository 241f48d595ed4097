"""Meta-training, an episode at a time, with its whole state in one tree."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from l2l._support.naming import Weights
from l2l._support.seeds import derive_seed, seeded_globals
from l2l.errors import DivergedError, UserError, inside, listing
from l2l.experiment.net_specs import new_optimizer
from l2l.experiment.problem_specs import Bound, bound
from l2l.experiment.scores import score
from l2l.experiment.settings import TrainSettings
from l2l.meta.options import TrainingOptions
from l2l.nets.weights import set_weights

_PATIENCE = 20  # episodes in a row that may diverge
_ADVICE = (
    "Try a smaller `scale` in net_options, LogAndSign preprocessing, a lower learning_rate, clip_norm, "
    "a shorter unroll_length, or the recommended recipe; a log objective needs positive losses."
)
_SCHEDULES = {
    "constant": lambda share: 1.0,
    "linear": lambda share: min(1.0, 2 * (1 - share)),
    "cosine": lambda share: (1 + math.cos(math.pi * share)) / 2,
}


def bind_problems(settings: TrainSettings) -> tuple[Bound, Bound]:
    """The problems to train on and to choose weights on."""
    with inside("problem"):
        own = bound(settings.problem, settings)
    with inside("evaluation_problem"):
        return own, own if settings.evaluation_problem is None else bound(settings.evaluation_problem, settings)


class Trainer:
    """Building one checks everything, and writes nothing."""

    def __init__(self, settings: TrainSettings, problems: tuple[Bound, Bound] | None = None, repeat: int = 0) -> None:
        """Repeats start from other weights and train on other episodes, but are evaluated on the same ones."""
        self.settings, self.epoch = settings, 0
        seed = derive_seed(settings.seed, "repeat", repeat)
        tf.random.set_seed(seed)
        with seeded_globals(seed):
            self.optimizer, assignments = new_optimizer(settings)
        own, held_out = problems or bind_problems(settings)
        self._validation = self.optimizer.meta_loss(
            held_out.bindings,
            settings.num_steps,
            assignments,
            seed=derive_seed(settings.seed, "validation"),
            backend=settings.backend,
        )
        self._validation_episodes = max(settings.evaluation_epochs, len(held_out.bindings))
        self._is_geometric = settings.objective == "log" and len(held_out.bindings) > 1
        self._training = self.optimizer.meta_minimize(
            own.bindings,
            settings.unroll_length,
            lambda _: settings.learning_rate * _SCHEDULES[settings.schedule](self.epoch / settings.num_epochs),
            assignments,
            seed=derive_seed(seed, "training"),
            **{name: getattr(settings, name) for name in TrainingOptions.model_fields},
        )
        self.backend, self.split = self._training.backend, own.split
        self.best: dict[str, Any] | None = None  # its epoch, badness and weights
        self._losses: list[float] = []  # since the last evaluation
        self._streak = self._evaluated_at = 0

    @property
    def diverged(self) -> int:
        return self._training.diverged

    @property
    def best_loss(self) -> float:
        return _loss(self.best["badness"]) if self.best else math.inf

    def run_episode(self) -> float:
        """Returns its final loss, or NaN if it diverged."""
        if not self.best and any(net.get("net_path") for net in (self.settings.nets or {}).values()):
            self._keep_if_best()  # Going on from trained nets must not end with worse ones.
        training, steps, unroll = self._training, self._horizon(), self.settings.unroll_length
        training.reset(self.epoch)
        diverged = training.diverged
        losses: list[float] = []
        while len(losses) < steps and training.diverged == diverged:
            losses += training.step(min(unroll, steps - len(losses))).losses[:-1].tolist()
        self.epoch += 1
        self._streak = 0 if training.diverged == diverged else self._streak + 1
        if self._streak:
            return math.nan
        self._losses.append(float(np.mean(losses[-10:])))
        return self._losses[-1]

    def _horizon(self) -> int:
        first, last = self.settings.first_num_steps or self.settings.num_steps, self.settings.num_steps
        return round(first * (last / first) ** min(1.0, 2 * self.epoch / self.settings.num_epochs))

    def is_stuck(self) -> bool:
        return self._streak >= _PATIENCE

    def needs_evaluation(self, is_last: bool) -> bool:
        is_due = is_last or self.is_stuck() or self.epoch % self.settings.evaluation_period == 0
        return (is_due and self.epoch > self._evaluated_at) or (is_last and not self.best)

    def evaluate(self) -> dict[str, Any]:
        """Scores the weights on fixed episodes that training never sees, and keeps them if they are the best."""
        badness = self._keep_if_best()
        losses, self._losses, self._evaluated_at = self._losses, [], self.epoch
        return {
            "epoch": self.epoch,
            "training_loss": sum(losses) / len(losses) if losses else math.nan,
            "evaluation_loss": _loss(badness),
            "best_evaluation_loss": self.best_loss,
            "diverged_episodes": self.diverged,
        }

    def _keep_if_best(self) -> tuple[int, float]:
        badness = score(self._validation, self._validation_episodes).badness(self._is_geometric)
        if not self.best or badness < self.best["badness"]:
            self.best = {"epoch": self.epoch, "badness": badness, "weights": self.optimizer.save()}
        return badness

    def raise_if_diverged(self) -> None:
        """For the end of a run."""
        if self.is_stuck() or self._streak == self.epoch > 0:
            raise DivergedError(
                f"training diverged in {self._streak} episodes in a row, up to epoch {self.epoch}. {_ADVICE}"
            )
        if not math.isfinite(self.best_loss):
            raise DivergedError(f"the nets diverged in every evaluation. {_ADVICE}")

    def save_best(self, folder: Path) -> None:
        if self.best:
            current = self.optimizer.save()
            try:
                self._set_weights(self.best["weights"])
                self.optimizer.save(folder)
            finally:
                self._set_weights(current)

    def get_state(self) -> dict[str, Any]:
        counts = {"epoch": self.epoch, "streak": self._streak, "evaluated_at": self._evaluated_at}
        trained = {"weights": self.optimizer.save(), "adam": self._training.get_state()}
        return counts | trained | {"best": self.best, "losses": np.array(self._losses)}

    def set_state(self, state: Any) -> None:
        if not isinstance(state, dict) or state.keys() != self.get_state().keys():
            raise UserError("it is not a checkpoint of l2l train")
        self._set_weights(state["weights"])
        self._training.set_state(state["adam"])
        self.epoch, self._streak, self._evaluated_at = state["epoch"], state["streak"], state["evaluated_at"]
        self.best, self._losses = state["best"], state["losses"].tolist()

    def _set_weights(self, weights: dict[str, Weights]) -> None:
        if weights.keys() != self.optimizer.nets.keys():
            raise UserError(f"it holds the nets {listing(weights)}, but this run has {listing(self.optimizer.nets)}")
        for net_id, net in self.optimizer.nets.items():
            set_weights(net, weights[net_id])


def _loss(badness: tuple[int, float]) -> float:
    return math.inf if badness[0] else badness[1]
