"""MetaOptimizer: a set of nets that can be bound to problems, trained, saved and loaded."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial

from l2l._support.seeds import derive_seed
from l2l._support.shareable import package_versions, shareable
from l2l._support.validation import NonNegative, Whole, check, parse
from l2l.checkpoint.net_set import NetSet
from l2l.checkpoint.pretrained import file_of
from l2l.checkpoint.provenance import Training
from l2l.errors import UserError, inside
from l2l.meta.bound import BoundOptimizer, TrainingOptimizer
from l2l.meta.tasks_of import common_framework, flat_problems, task_of
from l2l.nets.assignments import FROZEN, Assignments, assign, patterns_of, unassigned, unassigned_message
from l2l.nets.registry import DEFAULT_NET
from l2l.outer.update import LearningRate
from l2l.tasks.base import TENSORFLOW, InnerOptimizer, Task, most_parameters
from l2l.tasks.options import Length, TrainingOptions, UnrollOptions, check_particle_options
from l2l.tasks.problems import Problem

Problems = Problem | Sequence[Problem]

_SEED_LIMIT = 2**62


class MetaOptimizer(NetSet):
    """A learned optimizer: one or more nets, each with an id.

    Args:
        **nets: For each id, a mapping with `net` (a built-in name, `package.module:Class` or a class), `net_options`
            and `net_path` (a file, `pretrained:NAME` or `hf://owner/name`). With none, there is one LSTM, called
            `coordinatewise`.

    Raises:
        UserError: If a net, an option or a file is unknown or doesn't fit.

    Examples:
        >>> import problems
        >>> optimizer = MetaOptimizer(sgd={"net": "Sgd", "net_options": {"learning_rate": 0.25}})
        >>> optimizer.meta_loss(problems.simple(), 2).update().losses.tolist()
        [1.0, 0.25, 0.0625]
    """

    def __init__(self, /, **nets: Mapping[str, object]) -> None:
        super().__init__(**(nets or {"coordinatewise": DEFAULT_NET}))
        self._saved_assignments = self.net_assignments
        self._warned_of: set[str] = set()

    def meta_loss(
        self,
        problem: Problems,
        len_unroll: int,
        net_assignments: Assignments | None = None,
        second_derivatives: bool = False,
        seed: int | None = None,
        **options: object,
    ) -> BoundOptimizer:
        """Binds the nets to a problem, to run them without training.

        Args:
            problem: A problem, or a list of them, from which each episode draws one.
            len_unroll: The steps in an unroll.
            net_assignments: `{net id: [variable names or patterns]}`. A single net gets every variable by default.
                Variables that are to keep their values go under the id `frozen`.
            second_derivatives: Whether meta-gradients go through what a net receives, or take it as constant.
            seed: Fixes the start values, data and batches. It also fixes the start weights of nets that nothing has
                used or looked at yet, unless `tf.random.set_seed` has.
            **options: `target`, `backend`, `objective`, `episodes_per_update`, `estimator`, `particles`, `sigma`,
                `compile` and `clip_differences`.

        Returns:
            The bound optimizer, at the start of episode 0.

        Raises:
            UserError: If an argument is wrong, or the problem can't be run so.
        """
        checked = parse(UnrollOptions, {"second_derivatives": second_derivatives, **options})
        length = check(Length, len_unroll, "len_unroll")
        tasks, optimizer, seed = self._bind(problem, net_assignments, seed, checked)
        return BoundOptimizer(tasks, optimizer, checked, length, seed)

    def meta_minimize(
        self,
        problem: Problems,
        len_unroll: int,
        learning_rate: LearningRate = 0.01,
        net_assignments: Assignments | None = None,
        second_derivatives: bool = False,
        seed: int | None = None,
        **options: object,
    ) -> TrainingOptimizer:
        """Binds the nets to a problem, to train them on it, as in Andrychowicz et al. (2016), arXiv:1606.04474.

        Args:
            problem: As for `meta_loss`.
            len_unroll: The steps that one meta-gradient covers.
            learning_rate: The outer optimizer's rate. It may be a function of the updates so far.
            net_assignments: As for `meta_loss`.
            second_derivatives: As for `meta_loss`.
            seed: As for `meta_loss`.
            **options: The options of `meta_loss`, and `descent`, `clip_norm`, `net_decay`, `first_unroll_weight` and
                `scale_differences`.

        Returns:
            The bound optimizer, with `step()` to train.

        Raises:
            UserError: If an argument is wrong, or the problem can't be run so.
        """
        if not callable(learning_rate):
            learning_rate = check(NonNegative, learning_rate, "learning_rate")
        checked = parse(TrainingOptions, {"second_derivatives": second_derivatives, **options})
        length = check(Length, len_unroll, "len_unroll")
        tasks, optimizer, seed = self._bind(problem, net_assignments, seed, checked)
        record = Training(
            kind="meta_minimize",
            problem=shareable(problem),
            settings=shareable({"len_unroll": length, "learning_rate": learning_rate, **dict(checked)}),
            seed=seed,
            horizon=0,
            tasks=len(tasks),
            parameters=most_parameters(tasks),
            updates=0,
            versions=package_versions(),
        )
        on_update = partial(self._count_update, len(self.trainings))
        self.trainings.append(record)
        return TrainingOptimizer(tasks, optimizer, checked, length, seed, learning_rate, on_update)

    def keep_assignments(self) -> None:
        """Makes the net assignments that it was last bound with its default, as saving and loading it would."""
        self._saved_assignments = self.net_assignments

    def inner_optimizer(
        self, tasks: list[Task], assignments: Assignments | None, may_leave_out: bool = False
    ) -> InnerOptimizer:
        """Gives each net its variables in these tasks, and keeps their names for saving.

        A variable that has no net and isn't listed as frozen is an error. With `may_leave_out` it is frozen with a
        warning, since the original's `net_assignments` freeze variables by leaving them out.
        """
        if assignments is None:
            assignments = self._saved_assignments
        models = [task.model for task in tasks]
        nets = self.nets if tasks[0].framework == TENSORFLOW else self.held_nets
        with inside("net_assignments"):
            patterns = patterns_of(assignments, list(nets))
            assigned = assign(patterns, nets, models)
            left_out = unassigned(patterns, assigned, models)
            if left_out and not may_leave_out:
                raise UserError(unassigned_message(left_out))
        if left_out:
            self._warn_once_of(left_out)
            patterns[FROZEN] = patterns.get(FROZEN, []) + left_out
        self._variables = assigned
        self._patterns = {} if assignments is None else {net_id: [] for net_id in nets} | patterns
        return InnerOptimizer(nets, assigned)

    def _bind(
        self, problem: Problems, assignments: Assignments | None, given_seed: int | None, options: UnrollOptions
    ) -> tuple[list[Task], InnerOptimizer, int]:
        check_particle_options(options)
        problems = flat_problems(problem)
        framework = common_framework(problems)
        if given_seed is None:
            seed = _random_seed(framework)
        else:
            seed = check(Whole, given_seed, "seed")
            self._seed_start(seed, for_tensorflow=framework == TENSORFLOW)
        tasks = [task_of(problem, derive_seed(seed, "bind"), options.target == "validation") for problem in problems]
        for task in tasks if given_seed is not None else ():
            task.warn_if_unseeded()
        return tasks, self.inner_optimizer(tasks, assignments, may_leave_out=assignments is not None), seed

    def _count_update(self, place: int, steps: int) -> None:
        record = self.trainings[place]
        counts = {"updates": (record.updates or 0) + 1, "horizon": max(record.horizon, steps)}
        self.trainings[place] = record.model_copy(update=counts)

    def _warn_once_of(self, left_out: list[str]) -> None:
        new = [name for name in left_out if name not in self._warned_of]
        if new:
            warnings.warn(f"net_assignments: {unassigned_message(new)}", stacklevel=5)
            self._warned_of.update(new)


def _random_seed(framework: str) -> int:
    """Draws a seed from a framework's own generator, so that seeding that one makes a run repeatable."""
    if framework == TENSORFLOW:
        import tensorflow as tf

        return int(tf.random.uniform([], maxval=_SEED_LIMIT, dtype=tf.int64))
    import torch

    return int(torch.randint(_SEED_LIMIT, []))


def pretrained(name: str) -> MetaOptimizer:
    """Loads an optimizer that comes with l2l. Each binds to any problem's variables, and its weights never change.

    Args:
        name: `general-3`, `general-2`, `general`, `mnist`, `mnist-2`, `mnist-lstm`, `mnist-lstm-2`,
            `mnist-lstm-averaging` or `quadratic`.

    Returns:
        A new optimizer with those weights.

    Raises:
        UserError: If there is no such name.
    """
    return MetaOptimizer.load(file_of(name))
