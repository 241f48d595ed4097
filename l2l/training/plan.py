"""A run's tasks, and how its nets are unrolled on them for training and for evaluation."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from l2l._support.seeds import derive_seed
from l2l._support.validation import parse
from l2l.errors import inside
from l2l.meta.tasks_of import common_framework
from l2l.nets.assignments import NamesByNet
from l2l.outer.optimizers import largest_side
from l2l.outer.scores import EpisodeSet, Rank, Score
from l2l.specs.net_specs import OptimizerChoice
from l2l.specs.problem_specs import TaskFamily, built_problems, family_of, with_target
from l2l.specs.settings import TrainSettings
from l2l.tasks.base import InnerOptimizer, NetWeights, flat_weights
from l2l.tasks.objectives import OBJECTIVES
from l2l.tasks.options import RunSize, UnrollOptions

_LARGEST_SIDE_FOR_SOAP = 256  # Beyond this, its eigenvectors would cost more than an unroll.


class RunTasks(NamedTuple):
    """The tasks to train on, and those to choose the weights on."""

    training: TaskFamily
    evaluation: TaskFamily


class EvaluationPlan(NamedTuple):
    """The episodes that a run's weights are chosen on, and how their losses are averaged."""

    episodes: EpisodeSet
    is_geometric: bool
    stops_early: bool

    def rank(self, score: Score) -> Rank:
        """Ranks the score of these episodes."""
        return score.rank(self.is_geometric, self.stops_early)


class UnrollPlan(NamedTuple):
    """The way that the nets are unrolled on one family. It holds no nets or tasks, so it can be sent to a worker."""

    variables: NamesByNet
    uses_layouts: bool
    options: UnrollOptions
    run_size: RunSize

    def optimizer(self, nets: Mapping[str, Any]) -> InnerOptimizer:
        """Gives the nets their variables."""
        return InnerOptimizer(nets, self.variables, self.uses_layouts)


def run_tasks(settings: TrainSettings) -> RunTasks:
    """Loads the data, and makes the tasks."""
    with inside("problem"):
        training = built_problems(settings.problem, settings)
    with inside("evaluation_problem"):
        held_out = (
            None if settings.evaluation_problem is None else built_problems(settings.evaluation_problem, settings)
        )
    problems = training.problems + (held_out.problems if held_out else [])
    common_framework(problems)
    settings = with_target(settings, problems)
    with inside("problem"):
        family = family_of(training, settings)
    with inside("evaluation_problem"):
        return RunTasks(family, family_of(held_out, settings) if held_out else family)


def with_choices_made(settings: TrainSettings, weights: NetWeights, tasks: RunTasks) -> TrainSettings:
    """Fills in the settings that are left to the tasks and the nets: the target, second derivatives and `descent`."""
    backpropagates = settings.estimator == "backprop"
    chosen: dict[str, object] = {"target": tasks.training.target}
    if settings.second_derivatives is None:
        distinct = dict.fromkeys(tasks.training.tasks)
        chosen["second_derivatives"] = backpropagates and all(task.supports_second_derivatives() for task in distinct)
    if settings.descent is None:
        is_small = largest_side([weight.shape for weight in flat_weights(weights)]) <= _LARGEST_SIDE_FOR_SOAP
        chosen["descent"] = "soap" if backpropagates and is_small else "adam"
    return settings.model_copy(update=chosen)


def most_steps(settings: TrainSettings, family: TaskFamily) -> list[int]:
    """Gives the length of the longest episode on each task."""
    return [min(settings.num_steps, task.most_steps or settings.num_steps) for task in family.tasks]


def evaluation_plan(settings: TrainSettings, family: TaskFamily) -> EvaluationPlan:
    """Plans a run's evaluations, which cover every task of a family."""
    tasks = len(family.tasks)
    episodes = max(settings.evaluation_epochs, tasks)
    seed = derive_seed(settings.seed, "validation")
    return EvaluationPlan(
        episodes=EpisodeSet(seed, episodes, settings.num_steps, tasks, steps_by_task=most_steps(settings, family)),
        is_geometric=OBJECTIVES[settings.objective].needs_positive_losses and tasks > 1,
        stops_early=settings.objective == "early_stopping",
    )


def unroll_plans(settings: TrainSettings, choice: OptimizerChoice, tasks: RunTasks) -> tuple[UnrollPlan, UnrollPlan]:
    """Plans the unrolls for training, and those for evaluation."""
    # A run of version 1 may have variables without a net, and its nets see every variable as it is.
    is_version_1 = settings.defaults_version == 1

    def plan(family: TaskFamily, options: UnrollOptions) -> UnrollPlan:
        optimizer = choice.optimizer.inner_optimizer(family.tasks, choice.assignments, may_leave_out=is_version_1)
        return UnrollPlan(optimizer.variables, not is_version_1, options, _run_size(settings, len(family.tasks)))

    is_geometric = evaluation_plan(settings, tasks.evaluation).is_geometric
    objective = "log" if is_geometric else "sum"  # for its check of the losses
    evaluation = plan(tasks.evaluation, parse(UnrollOptions, {"backend": settings.backend, "objective": objective}))
    # Training comes last, since the nets are saved with the variables that they were last given.
    options = UnrollOptions(**{name: getattr(settings, name) for name in UnrollOptions.model_fields})
    return plan(tasks.training, options), evaluation


def _run_size(settings: TrainSettings, tasks: int) -> RunSize:
    usual_horizon = math.sqrt(settings.num_steps * (settings.min_num_steps or settings.num_steps))
    steps = settings.num_epochs * settings.episodes_per_update * usual_horizon
    return RunSize(tasks, round(steps / tasks), settings.has_workers)
