"""How an optimizer is scored on a task. Every figure comes from one call of `l2l.evaluate`."""

import copy
import statistics
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from l2l._support.readable import Json
from l2l._support.validation import parse
from l2l.baselines.adamw import AdamW
from l2l.baselines.base import Tuning
from l2l.errors import UserError
from l2l.evaluation.evaluate import evaluate
from l2l.nets.rule import REVIEW_PERIOD
from l2l.report.comparison import HELD_OUT_LOSS
from l2l.specs.problem_specs import built_problems, task_family
from l2l.specs.seeding import seeded_frameworks
from l2l.specs.settings import ProblemSettings
from l2l.tasks.base import PYTORCH, Episode, InnerLoop, NetWeights
from l2l.tasks.options import UnrollOptions
from l2l.tasks.problems import Problem, framework_of

Scores = dict[str, Json]  # one optimizer's on one task

LABEL = "candidate"  # as `l2l.evaluate` knows the optimizer
EPISODES = 3
SETTINGS: dict[str, Any] = {"target": "validation", "seed": 0, "num_epochs": EPISODES, "tuning_epochs": 1, "checks": 10}

_TUNED_SETTINGS = ("learning_rate", "weight_decay", "decay_from")
_PROBED_STEPS = 10
_LEAST_TIMED_SECONDS = 0.05
_TIMED_STEPS = 7 * REVIEW_PERIOD
_TIMED_TURNS = 6
_TIMED_TUNING = Tuning(rate=1e-3, option=0.01)


class Probe(NamedTuple):
    """A first look at a task."""

    figures: list[float]  # its losses and the norms of its gradients at the start, by which it is recognized
    seconds_per_step: float  # roughly, with AdamW


class Conditions(NamedTuple):
    """How a learned optimizer's runs differ from the rivals'."""

    feedback: bool = True  # whether it gets validation feedback
    equal_time: bool = False  # whether it has only the steps that fit in the time of AdamW's run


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


def scores_under(conditions: Conditions, problem: Problem, steps: int, arguments: Mapping[str, Any]) -> Scores:
    """Scores an optimizer under these conditions. In equal time, the scores have its number of `steps` too."""
    if not conditions.feedback:
        if framework_of(problem) != PYTORCH:
            raise UserError("can be turned off only for PyTorch problems", "feedback")
        problem = copy.copy(problem)
        problem.gives_feedback = False
    if not conditions.equal_time:
        return scores_on(problem, steps, arguments)
    steps = max(1, round(steps / _time_ratio(problem, arguments)))
    return scores_on(problem, steps, arguments) | {"steps": steps}


def _time_ratio(problem: Problem, arguments: Mapping[str, Any]) -> float:
    """Divides the time of a learned optimizer's training step by AdamW's. They take turns, for the median ratio."""
    optimizer = arguments["optimizers"][LABEL]
    adamw = AdamW(_TIMED_STEPS * _TIMED_TURNS)
    with seeded_frameworks(SETTINGS["seed"]):
        (task,) = task_family(problem, parse(ProblemSettings, {"target": "validation"})).tasks
        learned = optimizer.inner_optimizer([task], arguments["net_assignments"])
        loops = [
            task.inner_loop(each, parse(UnrollOptions, {})) for each in (learned, adamw.optimizer(task, _TIMED_TUNING))
        ]
        weights = optimizer.trained_weights().get(), adamw.weights(_TIMED_TUNING)
        ours, theirs = map(_timed_turns, loops, weights)
        ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
    return statistics.median(ratios[1:])  # The first turn may compile.


def _timed_turns(loop: InnerLoop, weights: NetWeights) -> Iterator[float]:
    episode = loop.start(key=0, horizon=_TIMED_STEPS * _TIMED_TURNS)
    for _ in range(_TIMED_TURNS):
        started = time.process_time()
        episode, _ = loop.unroll(weights, episode, _TIMED_STEPS, only_last_target=True)
        yield time.process_time() - started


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
