"""MetaOptimizer: a set of nets that can be bound to problems, trained, saved and loaded."""

import warnings
from collections.abc import Mapping

import tensorflow as tf

from l2l._support.seeds import derive_seed
from l2l._support.validation import NonNegative, Whole, check, parse
from l2l.checkpoint.net_set import NetSet
from l2l.checkpoint.pretrained import file_of
from l2l.errors import UserError, inside
from l2l.meta.assembly import Assembly, Wiring, wire
from l2l.meta.binding import batches
from l2l.meta.binding.binding import Binding
from l2l.meta.binding.family import Problems, bind
from l2l.meta.bound import BoundOptimizer, TrainingOptimizer
from l2l.meta.options import DEFAULT_NET, Length, TrainingOptions, UnrollOptions, check_particle_options
from l2l.meta.update import LearningRate, Updater
from l2l.nets.assignments import FROZEN, Assignments, NamesByNet, assign, patterns_of, unassigned, unassigned_message

_SEED_LIMIT = 2**62


class MetaOptimizer(NetSet):
    """A learned optimizer: one or more nets, each with an id.

    Args:
        **nets: For each id, a mapping with `net` (a built-in name, `package.module:Class` or a class), `net_options`
            and `net_path` (a file, or `pretrained:NAME`). With none, there is one LSTM, called `coordinatewise`.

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
            problem: A callable that returns the loss, or a list of them, from which each episode draws one.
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
        bindings, seed = self._bind(problem, seed, checked)
        wiring = self.wire(bindings, net_assignments, checked, may_leave_out=net_assignments is not None)
        return BoundOptimizer(Assembly(self.nets, wiring), bindings, length, seed)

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
            learning_rate: That of the optimizer that trains the nets. It may be a function of the updates so far.
            net_assignments: As for `meta_loss`.
            second_derivatives: As for `meta_loss`.
            seed: As for `meta_loss`.
            **options: Those of `meta_loss`, and `descent`, `clip_norm`, `net_decay`, `first_unroll_weight` and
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
        bindings, seed = self._bind(problem, seed, checked)
        wiring = self.wire(bindings, net_assignments, checked, may_leave_out=net_assignments is not None)
        assembly = Assembly(self.nets, wiring)
        return TrainingOptimizer(assembly, bindings, length, seed, Updater(assembly.weights, learning_rate, checked))

    def keep_assignments(self) -> None:
        """Makes the net assignments that it was last bound with its default, as saving and loading it would."""
        self._saved_assignments = self.net_assignments

    def wire(
        self,
        bindings: list[Binding],
        assignments: Assignments | None,
        options: UnrollOptions,
        may_leave_out: bool = False,
    ) -> Wiring:
        """Gives each net its variables in the bound problems.

        A variable that has no net and isn't listed as frozen is an error. With `may_leave_out` it is frozen with a
        warning, since the original's `net_assignments` freeze variables by leaving them out.
        """
        check_particle_options(options)
        return wire(self.nets, bindings, self._assign(assignments, bindings, may_leave_out), options)

    def check_assignments(self, bindings: list[Binding], assignments: Assignments | None) -> None:
        """Raises a UserError if a variable would have no net and isn't listed as frozen."""
        self._assign(assignments, bindings, may_leave_out=False)

    def _bind(self, problem: Problems, given_seed: int | None, options: UnrollOptions) -> tuple[list[Binding], int]:
        if given_seed is None:
            seed = int(tf.random.uniform([], maxval=_SEED_LIMIT, dtype=tf.int64))
        else:
            seed = check(Whole, given_seed, "seed")
            self._seed_start(seed)
        bindings = bind(problem, derive_seed(seed, "bind"), options.target == "validation")
        if given_seed is not None:
            batches.warn_of_iterators(bindings)
        return bindings, seed

    def _assign(self, assignments: Assignments | None, bindings: list[Binding], may_leave_out: bool) -> NamesByNet:
        """The names of each net's variables. They are kept for saving."""
        if assignments is None:
            assignments = self._saved_assignments
        models = [binding.model for binding in bindings]
        nets = {net_id: own.net for net_id, own in self._configured.items()}  # `self.nets` would fix their start.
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
        return assigned

    def _warn_once_of(self, left_out: list[str]) -> None:
        new = [name for name in left_out if name not in self._warned_of]
        if new:
            warnings.warn(f"net_assignments: {unassigned_message(new)}", stacklevel=5)
            self._warned_of.update(new)


def pretrained(name: str) -> MetaOptimizer:
    """One of the optimizers that come with l2l. Each binds to any problem's variables, and its weights never change.

    Args:
        name: `general-2`, `general`, `mnist`, `mnist-2`, `mnist-lstm`, `mnist-lstm-2`, `mnist-lstm-averaging` or
            `quadratic`.

    Returns:
        A new optimizer with those weights.

    Raises:
        UserError: If there is no such name.
    """
    return MetaOptimizer.load(file_of(name))
