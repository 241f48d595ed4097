"""The keys of an experiment's spec."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from l2l._support.validation import Count, Finite, Settings, Whole, parse
from l2l.errors import UserError, unknown
from l2l.space import syntax, trees
from l2l.space.distributions import Choice, Computed, Grid, Varying, grid_search, literal
from l2l.space.expressions import Expression
from l2l.space.trees import Tree

Spec = dict[str, Tree]
Config = dict[Any, Any]  # whatever the user's trial takes
Runnable = str | list[str] | Callable[..., object]  # `train` or an import path, a command, or a function
Text = Annotated[str, pydantic.BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value)]

TRAIN = "train"
DEFAULTS_VERSION = 2  # of training's defaults
WORKER_SETTINGS = {"workers", "executor", "address", "worker_memory"}  # They leave a training's result as it is.
_ALIASES = {"num_samples": "repeat", "resources_per_trial": "trial_resources"}
_PROBLEM_KEYS = ("problem", "evaluation_problem", "evaluation-problem")


class SearchOptions(Settings):
    """The spec's `search`."""

    sampler: Literal["tpe", "random"] = "tpe"
    startup_trials: Count = 10
    halving: bool = False
    min_iterations: Count = 1
    reduction_factor: Annotated[Count, pydantic.Field(ge=2)] = 3


class SharedKeys(Settings):
    """The keys that are the same for all of an experiment's trials."""

    repeat: Count = 1
    seeds: Count = 1
    constant_grid_search: bool = False
    max_failed_trials: Count | None = None
    seed: Whole = 0
    metric: str | None = None
    mode: Literal["min", "max"] = "min"
    local_dir: Text = "runs"
    search: Tree = None


class TrialKeys(Settings):
    """The keys that may vary from trial to trial."""

    run: Tree
    config: Config = pydantic.Field(default_factory=dict)
    stop: dict[str, Finite] = pydantic.Field(default_factory=dict)
    trial_resources: Tree = pydantic.Field(default_factory=dict)
    checkpoint_freq: Whole = 0
    max_failures: Whole = 3
    restore: Text | None = None
    upload_dir: Text | None = None
    env: Tree = None


KEYS = (*TrialKeys.model_fields, *SharedKeys.model_fields, *_ALIASES)


def split(written: object) -> tuple[SharedKeys, Spec]:
    """Splits a spec into its shared keys, and the whole of it in a form to expand."""
    spec = _with_known_keys(written)
    shared = parse(SharedKeys, {key: value for key, value in spec.items() if key in SharedKeys.model_fields}, "key")
    run = spec.get("run")
    if run is None:
        raise UserError("is required: train, package.module:function or a command as a list", "run")
    if inspect.isfunction(run) and "spec" not in inspect.signature(run).parameters:
        spec["run"] = literal(run)  # A lambda here is the trial itself.
    if run == TRAIN and "config" in spec:
        spec["config"] = _in_each_option(spec["config"], _with_whole_problems)
    return shared, spec


def trial_keys(variant: Spec) -> TrialKeys:
    """Checks the keys of one variant."""
    return parse(TrialKeys, {key: value for key, value in variant.items() if key not in SharedKeys.model_fields}, "key")


def _with_known_keys(written: object) -> Spec:
    if not isinstance(written, Mapping):
        raise UserError(f"a spec is a mapping with keys such as run and config; got {type(written).__name__}")
    for key in written:
        if key not in KEYS:
            raise unknown("key", key, KEYS, str(key))
        if _ALIASES.get(key) in written:
            raise UserError(f"is another name for {_ALIASES[key]}; give one of them", key)
    return {_ALIASES.get(key) or key: value for key, value in written.items() if value is not None}


def _in_each_option(value: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """Changes a value, or each of the options that it stands for."""
    try:
        found = syntax.meaning(value)
    except UserError:
        return value  # Expanding it gives the error, with its place.
    if isinstance(found, Grid):
        return grid_search([_in_each_option(option, change) for option in found.values])
    if isinstance(found, Choice):
        options = [_in_each_option(option, change) for option in found.options]
        return {"choice": options} if isinstance(value, dict) else Choice(options)
    return change(value)


def _with_whole_problems(config: Tree) -> Tree:
    if not isinstance(config, dict):
        return config
    return config | {key: _in_each_option(config[key], _whole_family) for key in _PROBLEM_KEYS if key in config}


def _whole_family(problem: Tree) -> Tree:
    """Marks a family's space as a literal, since it is drawn from within a trial."""
    if isinstance(problem, dict) and "family" in problem:
        return problem | {"family": literal(problem["family"])}
    if not isinstance(problem, list | tuple):
        return problem
    paths = [path for path, found in syntax.find_varying(problem) if not _reads_the_config(found)]
    return trees.replaced(problem, {path: literal(trees.at(problem, path)) for path in paths})


def _reads_the_config(found: Varying) -> bool:
    """Whether a value is computed from the config, so that only the sweep can work it out."""
    if not isinstance(found, Computed):
        return False
    return not isinstance(found.function, Expression) or "config" in found.function.text
