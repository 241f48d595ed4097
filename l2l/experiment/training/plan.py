"""A run's problems, and how its nets are wired to them for training and for evaluation."""

import math
from typing import NamedTuple

from l2l._support.seeds import derive_seed
from l2l._support.validation import parse
from l2l.errors import inside
from l2l.experiment.net_specs import OptimizerChoice
from l2l.experiment.problem_specs import BoundProblems, bound_all, built, with_target
from l2l.experiment.scores import Rank, Score
from l2l.experiment.settings import TrainSettings
from l2l.meta.assembly import Wiring
from l2l.meta.binding import batches, second_order
from l2l.meta.binding.binding import Binding
from l2l.meta.descent import largest_side
from l2l.meta.objectives import OBJECTIVES
from l2l.meta.optimizer import MetaOptimizer
from l2l.meta.options import TrainingOptions, UnrollOptions
from l2l.meta.unroll.paths import Outlook
from l2l.nets.weights import trained_variables

_LARGEST_SIDE_FOR_SOAP = 256  # Beyond this, its eigenvectors would cost more than an unroll.


class RunProblems(NamedTuple):
    """The problems to train on, and those to choose the weights on."""

    training: BoundProblems
    evaluation: BoundProblems


class EvaluationPlan(NamedTuple):
    """The episodes that a run's weights are chosen on, and how their losses are averaged."""

    seed: int
    episodes: int
    is_geometric: bool
    stops_early: bool

    def rank(self, score: Score) -> Rank:
        """Of those episodes."""
        return score.rank(self.is_geometric, self.stops_early)


class Wirings(NamedTuple):
    """One for each of a run's sets of problems."""

    training: Wiring
    evaluation: Wiring


def bind_problems(settings: TrainSettings) -> RunProblems:
    """Loads the data, and traces the problems."""
    with inside("problem"):
        training = built(settings.problem, settings)
    with inside("evaluation_problem"):
        held_out = None if settings.evaluation_problem is None else built(settings.evaluation_problem, settings)
    settings = with_target(settings, training.problems + (held_out.problems if held_out else []))
    with inside("problem"):
        bound = bound_all(training, settings)
    with inside("evaluation_problem"):
        return RunProblems(bound, bound_all(held_out, settings) if held_out else bound)


def settled(settings: TrainSettings, optimizer: MetaOptimizer, problems: RunProblems) -> TrainSettings:
    """The settings, with the choices made that they leave to the problems and the nets."""
    backpropagates = settings.estimator == "backprop"
    chosen: dict[str, object] = {"target": problems.training.target}
    if settings.second_derivatives is None:
        bindings = dict.fromkeys(problems.training.bindings)
        chosen["second_derivatives"] = backpropagates and all(map(second_order.is_possible, bindings))
    if settings.descent is None:
        weights = [weight for net in optimizer.nets.values() for weight in trained_variables(net).values()]
        is_small = largest_side([tuple(weight.shape) for weight in weights]) <= _LARGEST_SIDE_FOR_SOAP
        chosen["descent"] = "soap" if backpropagates and is_small else "adam"
    return settings.model_copy(update=chosen)


def evaluation_plan(settings: TrainSettings, bindings: list[Binding]) -> EvaluationPlan:
    """It covers every member of a family."""
    return EvaluationPlan(
        seed=derive_seed(settings.seed, "validation"),
        episodes=max(settings.evaluation_epochs, len(bindings)),
        is_geometric=OBJECTIVES[settings.objective].needs_positive_losses and len(bindings) > 1,
        stops_early=settings.objective == "early_stopping",
    )


def wire_run(settings: TrainSettings, choice: OptimizerChoice, problems: RunProblems) -> Wirings:
    """Training comes last, since the nets are saved with the variables that they were last given."""

    def wire(bindings: list[Binding], options: UnrollOptions) -> Wiring:
        if settings.defaults_version > 1:
            return choice.optimizer.wire(bindings, choice.assignments, options)
        # A run of version 1 may have variables without a net, and its nets see every variable as it is.
        wiring = choice.optimizer.wire(bindings, choice.assignments, options, may_leave_out=True)
        return wiring._replace(reshapes=[{} for _ in bindings])

    held_out = problems.evaluation.bindings
    batches.warn_of_iterators(held_out + problems.training.bindings)
    objective = "log" if evaluation_plan(settings, held_out).is_geometric else "sum"  # for its check of the losses
    plain = parse(UnrollOptions, {"backend": settings.backend, "objective": objective})
    evaluation = wire(held_out, plain)
    options = TrainingOptions(**{name: getattr(settings, name) for name in TrainingOptions.model_fields})
    training = wire(problems.training.bindings, options)
    return Wirings(training._replace(outlook=_outlook(settings, len(problems.training.bindings))), evaluation)


def _outlook(settings: TrainSettings, members: int) -> Outlook:
    usual_horizon = math.sqrt(settings.num_steps * (settings.min_num_steps or settings.num_steps))
    steps = settings.num_epochs * settings.episodes_per_update * usual_horizon
    return Outlook(members, round(steps / members), settings.has_workers)
