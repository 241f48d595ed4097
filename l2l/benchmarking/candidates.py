"""The optimizers in a benchmark, in a form that a worker can run and that a stored result is known by."""

import math
import os
import reprlib
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import problems
from l2l._support.fingerprints import fingerprint
from l2l._support.importing import import_object
from l2l._support.naming import Weights
from l2l._support.user_code import code_digests, file_digests
from l2l._support.validation import parse
from l2l.baselines.base import FunctionBaseline, Tuning
from l2l.baselines.registry import BASELINES, labelled, new_baseline
from l2l.baselines.tuning import tune
from l2l.benchmarking import protocol
from l2l.checkpoint import pretrained
from l2l.errors import UserError, inside, unknown
from l2l.meta.optimizer import MetaOptimizer
from l2l.nets.assignments import Assignments
from l2l.nets.plain import making_plain_nets
from l2l.nets.registry import BUILT_IN_RULES
from l2l.outer.scores import Rank
from l2l.specs.net_specs import place_of, saved_optimizer
from l2l.specs.settings import LEARNED, ProblemSettings

Optimizer = MetaOptimizer | str | os.PathLike[str] | Callable[..., object]

_PACKAGE = Path(__file__).parents[1]
_REFERENCE_STEPS = 40
_REFERENCE_RATE = 0.01


class Candidate(NamedTuple):
    """An optimizer in a benchmark."""

    arguments: Callable[[], dict[str, Any]]  # gives those of `l2l.evaluate` that run it
    digest: str  # changes with whatever would change its results
    is_tuned: bool
    conditions: protocol.Conditions | None = None  # of a learned one

    def under(self, conditions: protocol.Conditions) -> "Candidate":
        """Sets a learned optimizer's conditions. Any other stays as it is."""
        if self.conditions is None:
            return self
        return self._replace(digest=fingerprint([self.digest, *conditions]), conditions=conditions)


def candidates_of(optimizers: Optimizer | Mapping[str, Optimizer], rate: float | None) -> dict[str, Candidate]:
    """Checks the optimizers that a user gave, by label. Hand-designed ones are tuned, unless they are given a rate."""
    if not isinstance(optimizers, Mapping):
        listed = optimizers if isinstance(optimizers, list | tuple) else [optimizers]
        optimizers = {_label_of(optimizer): optimizer for optimizer in listed}
        if len(optimizers) < len(listed):
            raise UserError("two have the same name; give them as a dict by label", "optimizers")
    candidates = {}
    for label, optimizer in optimizers.items():
        with inside("optimizers"), making_plain_nets(protocol.SETTINGS["seed"]):
            candidates[str(label)] = _candidate(optimizer, rate)
    return candidates


def named_baseline(name: str, rate: float | None = None) -> Candidate:
    """Makes a built-in baseline's candidate. It is known by what it does, so its results outlast a release."""
    digest = fingerprint([_behaviour(name), rate])
    return Candidate(partial(_baseline_arguments, name, rate), digest, is_tuned=rate is None)


def _label_of(optimizer: object) -> str:
    if isinstance(optimizer, str | os.PathLike):
        (label,) = labelled([os.fspath(optimizer)])
        return label.removeprefix(pretrained.PREFIX)
    name = getattr(optimizer, "__name__", "")
    return name if name.isidentifier() else LEARNED if isinstance(optimizer, MetaOptimizer) else "mine"


def _candidate(optimizer: object, rate: float | None) -> Candidate:
    if isinstance(optimizer, MetaOptimizer):
        return _learned(optimizer)
    if callable(optimizer):
        return _users_baseline(optimizer, rate)
    if not isinstance(optimizer, str | os.PathLike):
        raise UserError(
            "should be a name, a folder of nets, a MetaOptimizer, or a function that makes an optimizer, such as "
            f"`lambda parameters, rate: torch.optim.Adamax(parameters, rate)`; got {reprlib.repr(optimizer)}"
        )
    if isinstance(optimizer, str):
        if _label_of(optimizer) in BASELINES:
            return named_baseline(optimizer, rate)
        if optimizer in BUILT_IN_RULES:
            return _learned(MetaOptimizer(cw={"net": optimizer}))
        is_missing = not place_of(optimizer).exists()
        if is_missing and ":" in optimizer:
            return _users_baseline(import_object(optimizer), rate)
        if is_missing and os.sep not in optimizer:
            raise unknown("optimizer or folder", optimizer, [*pretrained.names(), *BASELINES])
    return _learned(saved_optimizer(optimizer, parse(ProblemSettings, {})).optimizer)


def _learned(optimizer: MetaOptimizer) -> Candidate:
    parts = optimizer.configs(), optimizer.save(), optimizer.net_assignments
    return Candidate(partial(_learned_arguments, *parts), _digest_with_code(parts), False, protocol.Conditions())


def _learned_arguments(
    configs: dict[str, dict[str, object]], weights: dict[str, Weights], assignments: Assignments | None
) -> dict[str, Any]:
    with making_plain_nets(protocol.SETTINGS["seed"]):
        optimizer = MetaOptimizer(**configs)
    optimizer.restore(weights)
    return {"optimizers": {protocol.LABEL: optimizer}, "baselines": [], "net_assignments": assignments}


def _users_baseline(make: Any, rate: float | None) -> Candidate:
    FunctionBaseline(make)  # for its errors
    return Candidate(partial(_baseline_arguments, make, rate), _digest_with_code([make, rate]), is_tuned=rate is None)


def _baseline_arguments(baseline: object, rate: float | None) -> dict[str, Any]:
    return {"baselines": {protocol.LABEL: baseline}, "optimizer": protocol.LABEL, "learning_rate": rate}


def _digest_with_code(value: object) -> str:
    """Digests a value with the user's code that it leads to, and with l2l's own."""
    return fingerprint([value, code_digests(value), _package_digests()])


@cache
def _package_digests() -> list[str]:
    return list(file_digests(map(str, sorted(_PACKAGE.rglob("*.py")))).values())


def _behaviour(name: str) -> list[str]:
    """Lists the settings that a baseline's tuning tries on a quadratic, and its scores on a tiny task in float64."""
    figures: list[float] = []

    def quadratic(tuning: Tuning) -> Rank:
        figures.extend(tuning)
        return Rank(0, math.log(tuning.rate / 0.02) ** 2 + (tuning.option - 0.4) ** 2)

    tune(quadratic, new_baseline(name, name, _REFERENCE_STEPS).options)
    scores = protocol.scores_on(_reference_problem(), _REFERENCE_STEPS, _baseline_arguments(name, _REFERENCE_RATE))
    figures += [*scores["test_losses"], scores["validation_loss"]]
    return [f"{figure:.6g}" for figure in figures]  # The last digits differ between machines.


def _reference_problem() -> object:
    import torch

    random = np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2)).double()
    for parameter in model.parameters():
        parameter.data = torch.from_numpy(random.normal(size=parameter.shape))
    training, validation, test = ((random.normal(size=(50, 3)), random.normal(size=(50, 2))) for _ in range(3))
    return problems.from_torch(model, training, torch.nn.MSELoss(), validation, test_data=test, batch_size=4)
