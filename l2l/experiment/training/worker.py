"""The side of a training that is in a worker: it makes its own nets and problems, and holds its own episodes."""

from functools import cache
from typing import NamedTuple

import cloudpickle
import numpy as np
import tensorflow as tf

from l2l._support.naming import Weights
from l2l._support.seeds import seeded_globals
from l2l.checkpoint.net_set import NetSet
from l2l.errors import UserError, inside
from l2l.experiment.presets import NetConfigs
from l2l.experiment.problem_specs import bound_one, built
from l2l.experiment.settings import TrainSettings
from l2l.experiment.training.identity import responses
from l2l.experiment.training.orders import EpisodeHolder
from l2l.experiment.training.plan import Wirings
from l2l.meta.assembly import Assembly
from l2l.meta.binding.binding import Binding
from l2l.meta.binding.tracing import Problem
from l2l.meta.estimators.base import Estimator
from l2l.meta.options import Target
from l2l.nets.weights import set_weights

_ROUNDING = 1e-3  # between machines


class Blueprint(NamedTuple):
    """All that a worker is told once."""

    settings: bytes  # pickled before anything called their problems, so that a worker goes the driver's way
    target: Target
    seed: int  # of the run's start
    nets: NetConfigs
    weights: dict[str, Weights]  # with any that aren't trained
    wirings: Wirings
    responses: list[list[float]]  # of each member in the driver


def pickled_settings(settings: TrainSettings) -> bytes:
    """Raises a UserError if they can't travel."""
    try:
        return cloudpickle.dumps(settings)
    except Exception as error:
        raise UserError(
            f"the problem or a net can't be sent to a worker ({error}); give a function that builds it", "workers"
        ) from None


def set_up(blueprint: Blueprint) -> EpisodeHolder:
    """It builds all members, since each may draw from where the last left off, but traces only those it is given."""
    settings: TrainSettings = cloudpickle.loads(blueprint.settings).model_copy(update={"target": blueprint.target})
    tf.random.set_seed(blueprint.seed)
    with seeded_globals(blueprint.seed):
        nets = NetSet(**blueprint.nets).nets
    for net_id, net in nets.items():
        set_weights(net, blueprint.weights[net_id])
    with inside("problem"):
        problems = built(settings.problem, settings).problems
    with inside("evaluation_problem"):
        held_out = (
            problems if settings.evaluation_problem is None else built(settings.evaluation_problem, settings).problems
        )
    training, evaluation = (Assembly(nets, wiring) for wiring in blueprint.wirings)
    members = [(training, *numbered) for numbered in enumerate(problems)]
    members += [(evaluation, *numbered) for numbered in enumerate(held_out)]
    bindings: dict[int, Binding] = {}  # by the problem's id

    @cache
    def estimator_of(member: int) -> Estimator:
        assembly, number, problem = members[member]
        if id(problem) not in bindings:
            bindings[id(problem)] = _bound_alike(problem, settings, blueprint.responses[member])
        return assembly.estimator(number, bindings[id(problem)])

    return EpisodeHolder(training.weight_list, estimator_of)


def _bound_alike(problem: Problem, settings: TrainSettings, expected: list[float]) -> Binding:
    binding = bound_one(problem, settings)
    found = responses(binding)
    tolerance = _ROUNDING * np.nan_to_num(expected, posinf=0).max(initial=0)
    if len(found) != len(expected) or not np.allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True):
        raise UserError(
            "a worker's copy of the problem gives other losses than the driver's. Seed whatever makes its data, "
            "and build any Sonnet modules within it",
            "workers",
        )
    return binding
