"""The side of a training that is in a worker: it makes its own nets and tasks, and holds its own episodes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cloudpickle
import numpy as np
import psutil

from l2l._support.memory import explaining_lack_of_memory, memory_limit
from l2l._support.naming import Weights
from l2l.checkpoint.net_set import NetSet
from l2l.errors import UserError, inside
from l2l.outer.estimators import Estimator, new_estimator
from l2l.outer.unrolls import Unroller, UnrollRequest, UnrollResult
from l2l.specs.presets import NetConfigs
from l2l.specs.problem_specs import built_problems, task_of
from l2l.specs.seeding import drawing_nets, drawing_problems
from l2l.specs.settings import TrainSettings
from l2l.tasks.base import TENSORFLOW, InnerOptimizer, NetWeights, Task
from l2l.tasks.options import Target
from l2l.tasks.problems import Problem
from l2l.training.plan import UnrollPlan
from l2l.workers.base import portable

_ROUNDING = 1e-3  # between machines


class WorkerSetup(NamedTuple):
    """The message that the driver sends each worker once."""

    settings: bytes  # pickled before anything called their problems, so that a worker goes the driver's way
    target: Target
    framework: str
    seed: int  # of the run's start
    nets: NetConfigs
    weights: dict[str, Weights]  # with any that aren't trained
    plans: tuple[UnrollPlan, UnrollPlan]  # for training and for evaluation
    probes: list[list[float]]  # of each task in the driver
    names: list[list[str]]  # of each task's variables in the driver


class Reply(NamedTuple):
    """A worker's results, and how its memory stands."""

    results: list[UnrollResult]
    memory: int  # the bytes that it takes
    machine_memory: int
    machine_cores: int


class UnrollService:
    """The service in a training's workers. It returns errors, since raising one would end the process."""

    def set_up(self, pickled_setup: bytes) -> Exception | None:
        """Builds the nets and the problems of a `WorkerSetup`."""
        try:
            with explaining_lack_of_memory():
                self._unroller = _new_unroller(cloudpickle.loads(pickled_setup))
        except Exception as error:
            return portable(error)
        return None

    def run(self, work: tuple[NetWeights, Sequence[UnrollRequest]]) -> Reply | Exception:
        """Runs some unrolls with these weights."""
        try:
            with explaining_lack_of_memory():
                results = self._unroller(*work)
        except Exception as error:
            return portable(error)
        return Reply(results, psutil.Process().memory_info().rss, memory_limit(), psutil.cpu_count() or 1)


def pickled_settings(settings: TrainSettings) -> bytes:
    """Pickles the settings for workers, or raises a UserError."""
    try:
        return cloudpickle.dumps(settings)
    except Exception as error:
        raise UserError(
            f"the problem or a net can't be sent to a worker ({error}); give a function that builds it", "workers"
        ) from None


def _new_unroller(setup: WorkerSetup) -> Unroller:
    """Builds all problems, since each may draw from where the last left off. Each becomes a task on its first use."""
    settings: TrainSettings = cloudpickle.loads(setup.settings).model_copy(update={"target": setup.target})
    with drawing_problems(settings, setup.seed, lambda: NetSet(**setup.nets)):
        with inside("problem"):
            training = held_out = built_problems(settings.problem, settings).problems
        if settings.evaluation_problem is not None:
            with inside("evaluation_problem"):
                held_out = built_problems(settings.evaluation_problem, settings).problems
    problems = training + held_out
    with drawing_nets(setup.seed, setup.framework):
        net_set = NetSet(**setup.nets)
    net_set.restore(setup.weights)
    nets = net_set.nets if setup.framework == TENSORFLOW else net_set.held_nets
    optimizers = [plan.optimizer(nets) for plan in setup.plans]
    tasks: dict[int, Task] = {}  # by the problem's id

    @cache
    def estimator_of(index: int) -> Estimator:
        problem = problems[index]
        if id(problem) not in tasks:
            tasks[id(problem)] = _checked_task(problem, settings, setup.probes[index])
        family = int(index >= len(training))
        plan = setup.plans[family]
        task = tasks[id(problem)]
        optimizer = _with_names_of(task, optimizers[family], setup.names[index])
        return new_estimator(task, optimizer, plan.options, plan.run_size)

    return Unroller(estimator_of)


def _checked_task(problem: Problem, settings: TrainSettings, expected: list[float]) -> Task:
    task = task_of(problem, settings)
    found = task.probe()
    tolerance = _ROUNDING * np.nan_to_num(expected, posinf=0).max(initial=0)
    if len(found) != len(expected) or not np.allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True):
        raise UserError(
            "a worker's copy of the problem gives other losses than the driver's. Seed whatever makes its data, "
            "and build any Sonnet modules within it",
            "workers",
        )
    return task


def _with_names_of(task: Task, optimizer: InnerOptimizer, drivers_names: list[str]) -> InnerOptimizer:
    """Matches the variables by their order, since Keras numbers its layers' names anew in each process."""
    if list(task.model.shapes) == drivers_names:
        return optimizer
    renamed = dict(zip(drivers_names, task.model.shapes, strict=True))
    variables = {
        net_id: [renamed[name] for name in names if name in renamed] for net_id, names in optimizer.variables.items()
    }
    return replace(optimizer, variables=variables)
