"""A run's nets and problems, and who runs their episodes: this process, or workers."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import tensorflow as tf

from l2l._support.seeds import seeded_globals
from l2l._tensorflow import graphs
from l2l.experiment.net_specs import new_optimizer
from l2l.experiment.scores import EpisodeScore
from l2l.experiment.settings import TrainSettings
from l2l.experiment.training.identity import responses
from l2l.experiment.training.members import MemberScore
from l2l.experiment.training.orders import EpisodeHolder, Order, Report, Request, WeightArrays
from l2l.experiment.training.plan import EvaluationPlan, RunProblems, bind_problems, settled, wire_run
from l2l.experiment.training.remote import RemoteEpisodes, check_workers
from l2l.experiment.training.worker import Blueprint, pickled_settings
from l2l.meta.assembly import Assembly
from l2l.meta.order import lot_of


class Episodes:
    """Making one checks every problem, and starts no worker.

    Args:
        settings: The run's.
        seed: Fixes the nets' start, and whatever the problems draw as they are built.
        problems: Those of the settings, if they have been bound already.

    Attributes:
        settings: With the choices made that they left open.
        weights: The trained weights of each net that has any.
    """

    def __init__(self, settings: TrainSettings, seed: int, problems: RunProblems | None) -> None:
        self._seed = seed
        check_workers(settings)
        self._pickled_settings = pickled_settings(settings) if settings.has_workers else None
        tf.random.set_seed(seed)
        with seeded_globals(seed):
            choice = new_optimizer(settings)
        self.optimizer = choice.optimizer
        self.problems = problems or bind_problems(settings)
        self.settings = settled(settings, self.optimizer, self.problems)
        self._wirings = wire_run(self.settings, choice, self.problems)
        self.backend = self._wirings.training.backend

        training, evaluation = (Assembly(self.optimizer.nets, wiring) for wiring in self._wirings)
        self.weights = training.weights
        self._weight_list = training.weight_list
        estimators = training.estimators(self.problems.training.bindings)
        estimators += evaluation.estimators(self.problems.evaluation.bindings)
        self._answer: Callable[[Request], list[Report]] = EpisodeHolder(self._weight_list, estimators.__getitem__)
        # A problem that a family has twice goes by one number, so that it is compiled once.
        numbers = {id(estimator): member for member, estimator in enumerate(estimators)}
        self._numbers = [numbers[id(estimator)] for estimator in estimators]

    @contextmanager
    def in_workers(self) -> Iterator[None]:
        """Within, workers run the episodes, if the settings ask for any. None outlives it."""
        if self._pickled_settings is None:
            yield
            return
        with closing(RemoteEpisodes(self.settings, self._blueprint(self._pickled_settings))) as self._answer:
            yield

    def weight_arrays(self) -> WeightArrays:
        """The weights as they are now."""
        return [graphs.array_of(weight) for weight in self._weight_list]

    def run(self, orders: list[Order], weights: WeightArrays) -> list[Report]:
        """A report for each order."""
        orders = [order._replace(member=self._numbers[order.member]) for order in orders]
        return self._answer(Request(weights, orders))

    def evaluate(self, plan: EvaluationPlan) -> list[MemberScore]:
        """Each of the plan's episodes, as one unroll."""
        first_member = len(self.problems.training.bindings)
        steps = self.settings.num_steps
        lots = [lot_of(plan.seed, episode, len(self.problems.evaluation.bindings)) for episode in range(plan.episodes)]
        orders = [Order(first_member + member, key, horizon=steps, length=steps) for member, key in lots]
        reports = self.run(orders, self.weight_arrays())
        return [
            MemberScore(lot.member, EpisodeScore.of(report.estimate.losses, report.seconds))
            for lot, report in zip(lots, reports, strict=True)
        ]

    def _blueprint(self, settings: bytes) -> Blueprint:
        bindings = self.problems.training.bindings + self.problems.evaluation.bindings
        by_binding = {binding: responses(binding) for binding in dict.fromkeys(bindings)}
        return Blueprint(
            settings=settings,
            target=self.problems.training.target,
            seed=self._seed,
            nets=self.optimizer.configs(),
            weights=self.optimizer.save(),
            wirings=self._wirings,
            responses=[by_binding[binding] for binding in bindings],
        )
