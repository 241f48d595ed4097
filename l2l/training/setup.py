"""A run's nets and tasks, and what runs their unrolls: this process, or workers."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from l2l.outer.estimators import backend_of, check_estimator, new_estimators
from l2l.outer.unrolls import RunUnrolls, Unroller, UnrollRequest, UnrollResult
from l2l.specs.net_specs import new_optimizer
from l2l.specs.seeding import drawing_nets, drawing_problems
from l2l.specs.settings import TrainSettings, for_framework
from l2l.tasks.base import NetWeights
from l2l.training.plan import RunTasks, run_tasks, unroll_plans, with_choices_made
from l2l.training.remote import RemoteUnroller, check_workers
from l2l.training.worker import WorkerSetup, pickled_settings


def seeded_tasks(settings: TrainSettings, seed: int) -> RunTasks:
    """Makes the tasks of a run that has this seed."""
    with drawing_problems(settings, seed, lambda: new_optimizer(settings)):
        return run_tasks(settings)


class TrainingSetup:
    """Makes and checks a run's nets and tasks. It starts no worker.

    Args:
        settings: The run's settings.
        seed: Fixes the nets' start.
        tasks: The tasks of these settings, if they have been made already.

    Attributes:
        settings: The settings, with the choices made that they left open.
    """

    def __init__(self, settings: TrainSettings, seed: int, tasks: RunTasks | None) -> None:
        self._seed = seed
        check_workers(settings)
        self._pickled_settings = pickled_settings(settings) if settings.has_workers else None
        self.tasks = tasks or seeded_tasks(settings, seed)
        settings = for_framework(settings, self.tasks.training.framework)
        check_estimator(self.tasks.training.tasks, settings)
        with drawing_nets(seed, self.tasks.training.framework):
            choice = new_optimizer(settings)
        self.optimizer = choice.optimizer
        self.weights = self.optimizer.trained_weights()
        self.settings = with_choices_made(settings, self.weights.get(), self.tasks)
        self._all_tasks = self.tasks.training.tasks + self.tasks.evaluation.tasks
        for task in dict.fromkeys(self._all_tasks):
            task.warn_if_unseeded()

        self._plans = unroll_plans(self.settings, choice, self.tasks)
        training, evaluation = (
            new_estimators(family.tasks, plan.optimizer(self.optimizer.held_nets), plan.options, plan.run_size)
            for family, plan in zip(self.tasks, self._plans, strict=True)
        )
        self.backend = backend_of(training)
        estimators = training + evaluation
        self._run: RunUnrolls = Unroller(estimators.__getitem__)
        # A task that a family has twice goes by one index, so that a worker compiles it once.
        indices = {id(estimator): index for index, estimator in enumerate(estimators)}
        self._indices = [indices[id(estimator)] for estimator in estimators]

    @contextmanager
    def in_workers(self) -> Iterator[None]:
        """Has workers run the unrolls within, if the settings ask for any. No worker outlives it."""
        if self._pickled_settings is None:
            yield
            return
        with closing(RemoteUnroller(self.settings, self._worker_setup(self._pickled_settings))) as self._run:
            yield

    def run_training(self, weights: NetWeights, requests: Sequence[UnrollRequest]) -> list[UnrollResult]:
        """Runs unrolls on the training tasks."""
        return self._run(weights, [request._replace(task=self._indices[request.task]) for request in requests])

    def run_evaluation(self, weights: NetWeights, requests: Sequence[UnrollRequest]) -> list[UnrollResult]:
        """Runs unrolls on the evaluation tasks, whose indices follow those of the training tasks."""
        first = len(self.tasks.training.tasks)
        return self.run_training(weights, [request._replace(task=first + request.task) for request in requests])

    def _worker_setup(self, settings: bytes) -> WorkerSetup:
        probes = {task: task.probe() for task in dict.fromkeys(self._all_tasks)}
        return WorkerSetup(
            settings=settings,
            target=self.tasks.training.target,
            framework=self.tasks.training.framework,
            seed=self._seed,
            nets=self.optimizer.configs(),
            weights=self.optimizer.save(),
            plans=self._plans,
            probes=[probes[task] for task in self._all_tasks],
            names=[list(task.model.shapes) for task in self._all_tasks],
        )
