"""MetaOptimizer: a set of nets that can be bound to problems, trained, saved and loaded."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import tensorflow as tf

from l2l._support.files import make_folder, write_atomically
from l2l._support.naming import Weights
from l2l._support.seeds import derive_seed
from l2l._support.validation import NonNegative, Whole, check, parse
from l2l.checkpoint import net_file
from l2l.checkpoint import pretrained as shipped
from l2l.checkpoint.net_config import Configured, configure
from l2l.errors import UserError, inside, listing
from l2l.meta.binding.binding import bind
from l2l.meta.bound import Unrolling
from l2l.meta.options import DEFAULT_NET, Length, TrainingOptions, UnrollOptions
from l2l.meta.update import Schedule, Training
from l2l.nets.assignments import Assignments, assign, patterns_of, unassigned
from l2l.nets.registry import class_name
from l2l.nets.weights import get_weights


class MetaOptimizer:
    """Each keyword is a net's id, and its value is `{net, net_options, net_path}`."""

    def __init__(self, /, **nets: Any) -> None:
        self._configured: dict[str, Configured] = {}
        for net_id, config in (nets or {"coordinatewise": DEFAULT_NET}).items():
            if not re.fullmatch(r"\w[\w .+-]{0,99}", net_id) or net_id.lower() in map(str.lower, self._configured):
                raise UserError(f"the net id {net_id!r} can't name a file of its own; use letters, digits, _ and -")
            with inside(net_id):
                self._configured[net_id] = configure(config)
        self.nets = {net_id: configured.net for net_id, configured in self._configured.items()}
        self._warned_of: set[str] = set()
        loaded = {net_id: c.loaded for net_id, c in self._configured.items() if c.loaded}
        self._variables = {net_id: saved.variables for net_id, saved in loaded.items()}
        self._patterns = {net_id: saved.assignment for net_id, saved in loaded.items() if saved.assignment is not None}
        self._saved_patterns = self.net_assignments

    @property
    def net_assignments(self) -> dict[str, list[str]] | None:
        """Those that it was last bound or saved with, if any."""
        return dict(self._patterns) if self._patterns.keys() == self.nets.keys() else None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "MetaOptimizer":
        """The optimizer that `save` wrote to a folder. It keeps its net assignments unless given others."""
        folder = shipped.resolved(Path(path))
        files = {folder.stem: folder} if folder.is_file() else net_file.in_folder(folder)
        if not files:
            raise UserError(
                f"{folder} holds no {net_file.SUFFIX} file" if folder.exists() else f"{folder} does not exist"
            )
        for file in files.values():
            saved = net_file.read(file).description
            if saved is None:
                raise UserError(f"{file} is the original's format, which has no options; load it with net_path")
            if len(saved.saved_with) > len(files) and folder.is_dir():
                raise UserError(
                    f"{file} was saved as one of {listing(saved.saved_with)}, but {folder} has {listing(files)}"
                )
        return cls(**{net_id: {"net_path": file} for net_id, file in files.items()})

    def save(self, path: str | os.PathLike[str] | None = None) -> dict[str, Weights]:
        """Writes `<net id>.l2l` for each net, and returns the weights by file, or by net id if there is no path."""
        weights = {net_id: get_weights(net) for net_id, net in self.nets.items()}
        if path is None:
            return weights
        folder = Path(path).expanduser()
        contents = {net_id: net_file.encode(weights[net_id], self._describe(net_id)) for net_id in self.nets}
        files = {net_id: folder / f"{net_id}{net_file.SUFFIX}" for net_id in self.nets}
        make_folder(folder)
        for net_id, file in files.items():
            write_atomically(file, contents[net_id])
        return {str(file): weights[net_id] for net_id, file in files.items()}

    def meta_loss(
        self,
        problem: Any,
        len_unroll: int,
        net_assignments: Assignments | None = None,
        second_derivatives: bool = False,
        seed: int | None = None,
        **options: Any,
    ) -> Unrolling:
        """Binds the nets to a problem, or to a list of problems, from which each episode draws one."""
        settings = parse(UnrollOptions, {"second_derivatives": second_derivatives, **options})
        return Unrolling(*self._bind(problem, len_unroll, net_assignments, seed, settings))

    def meta_minimize(
        self,
        problem: Any,
        len_unroll: int,
        learning_rate: float | Schedule = 0.01,
        net_assignments: Assignments | None = None,
        second_derivatives: bool = False,
        seed: int | None = None,
        **options: Any,
    ) -> Training:
        """As `meta_loss`, with `step()` to train the nets. `learning_rate` may be a function of the update count."""
        rate = learning_rate if callable(learning_rate) else check(NonNegative, learning_rate, "learning_rate")
        settings = parse(TrainingOptions, {"second_derivatives": second_derivatives, **options})
        arguments = self._bind(problem, len_unroll, net_assignments, seed, settings)
        return Training(*arguments, learning_rate=rate, updating=settings)

    def _bind(
        self, problem: Any, length: int, assignments: Any, seed: int | None, settings: UnrollOptions
    ) -> tuple[Any, ...]:
        length = check(Length, length, "len_unroll")
        seed = int(tf.random.uniform([], maxval=2**62, dtype=tf.int64)) if seed is None else check(Whole, seed, "seed")
        assignments = self._saved_patterns if assignments is None else assignments
        with inside("net_assignments"):
            patterns = patterns_of(assignments, list(self.nets))
        bindings = bind(problem, derive_seed(seed, "bind"))
        with inside("net_assignments"):
            self._variables = assigned = assign(patterns, self.nets, bindings)
        if left := [name for name in unassigned(assigned, bindings) if name not in self._warned_of]:
            warnings.warn(f"These variables have no net, so they keep their values: {listing(left)}", stacklevel=3)
            self._warned_of.update(left)
        self._patterns = {} if assignments is None else {net_id: patterns.get(net_id, []) for net_id in self.nets}
        return self.nets, bindings, assigned, length, seed, settings

    def _describe(self, net_id: str) -> net_file.Description:
        options, unsaved = self._configured[net_id].saved_options()
        return net_file.Description(
            net=class_name(type(self.nets[net_id])),
            net_options=options,
            unsaved_options=unsaved,
            variables=self._variables.get(net_id, []),
            assignment=self._patterns.get(net_id),
            saved_with=list(self.nets),
        )


def pretrained(name: str) -> MetaOptimizer:
    """One of the optimizers that come with l2l. Each binds to any problem's variables."""
    return MetaOptimizer.load(shipped.file_of(name))
