"""How an optimizer is scored on a task. Every figure comes from one call of `l2l.evaluate`."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from l2l._support.readable import Json
from l2l._support.validation import parse
from l2l.baselines.adamw import AdamW
from l2l.baselines.base import Tuning
from l2l.errors import UserError
from l2l.evaluation.evaluate import evaluate
from l2l.report.comparison import HELD_OUT_LOSS
from l2l.specs.problem_specs import built_problems, task_family
from l2l.specs.seeding import seeded_frameworks
from l2l.specs.settings import ProblemSettings
from l2l.tasks.base import Episode, InnerLoop, NetWeights
from l2l.tasks.options import UnrollOptions
from l2l.tasks.problems import Problem

Scores = dict[str, Json]  # one optimizer's on one task

LABEL = "candidate"  # as `l2l.evaluate` knows the optimizer
EPISODES = 3
SETTINGS: dict[str, Any] = {"target": "validation", "seed": 0, "num_epochs": EPISODES, "tuning_epochs": 1, "checks": 10}

_TUNED_SETTINGS = ("learning_rate", "weight_decay", "decay_from")
_PROBED_STEPS = 10
_LEAST_TIMED_SECONDS = 0.05


class Probe(NamedTuple):
    """A first look at a task."""

    figures: list[float]  # its losses and the norms of its gradients at the start, by which it is recognized
    seconds_per_step: float  # roughly, with AdamW


def built(build: Any) -> Problem:
    """Builds a task's problem. Any data that it draws is the same each time."""
    with seeded_frameworks(SETTINGS["seed"]):
        problem, *others = built_problems(build, parse(ProblemSettings, {})).problems
    if others:
        raise UserError("is a family of problems; make each a task of its own")
    return problem


def probe(problem: Problem) -> Probe:
    """Checks that a problem can be benchmarked, recognizes it, and times it."""
    with seeded_frameworks(SETTINGS["seed"]):
        (task,) = task_family(problem, parse(ProblemSettings, {"target": "validation"})).tasks
        task.require_repeatable("a benchmark needs")
        adamw = AdamW(_PROBED_STEPS)
        still = Tuning(rate=0.0, option=0.0)
        loop = task.inner_loop(adamw.optimizer(task, still), parse(UnrollOptions, {}))
        start = loop.start(key=0, horizon=None)
        metrics = loop.metrics(start)
        if HELD_OUT_LOSS not in metrics:
            raise UserError("a benchmark's score is the test loss, so the problem needs test data")
        episode, _ = loop.unroll(adamw.weights(still), start, length=1, only_last_target=True)  # It may compile.
        episode, losses = loop.unroll(adamw.weights(still), episode, _PROBED_STEPS, only_last_target=True)
        figures = [metrics[HELD_OUT_LOSS], *losses.training.tolist(), *task.probe()]
        return Probe(figures, _seconds_per_step(loop, adamw.weights(still), episode))


def _seconds_per_step(loop: InnerLoop, weights: NetWeights, episode: Episode) -> float:
    """Times ever longer unrolls, until starting one is a small part of its time."""
    length = _PROBED_STEPS
    while True:
        started = time.perf_counter()
        episode, _ = loop.unroll(weights, episode, length, only_last_target=True)
        seconds = time.perf_counter() - started
        if seconds > _LEAST_TIMED_SECONDS:
            return seconds / length
        length *= 2


def scores_on(problem: Problem, steps: int, arguments: Mapping[str, Any]) -> Scores:
    """Scores the optimizer that these arguments of `l2l.evaluate` give. A loss is None if an episode diverged."""
    entry = evaluate(problem, **arguments, **SETTINGS, num_steps=steps, progress=False).optimizers[LABEL]
    return {
        "test_loss": entry["metrics"].get(HELD_OUT_LOSS),
        "test_loss_at_best_check": entry["best_check"]["metrics"].get(HELD_OUT_LOSS),
        "test_losses": [episode["metrics"].get(HELD_OUT_LOSS) for episode in entry["episodes"]],
        "validation_loss": entry["final_loss"],
        **{name: entry[name] for name in _TUNED_SETTINGS if name in entry},
    }
