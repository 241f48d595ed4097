"""Turns what a user wrote for a problem into the problems that it stands for."""

import inspect
import itertools
import reprlib
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pydantic

import problems
from l2l._support.environment import with_variables
from l2l._support.fingerprints import fingerprint
from l2l._support.importing import import_object
from l2l._support.seeds import derive_seed, seeded_globals
from l2l._support.signatures import complete_options, parameters
from l2l._support.validation import Count, Positive, Settings, Whole, parse
from l2l.errors import UserError, inside, unknown
from l2l.meta import tasks_of
from l2l.space import syntax
from l2l.space.distributions import Grid, Varying, literal
from l2l.space.trees import Tree
from l2l.space.variants import Expansion
from l2l.specs.presets import PRESETS, preset_of
from l2l.specs.settings import ProblemSettings
from l2l.tasks.base import PYTORCH, Task
from l2l.tasks.options import Target
from l2l.tasks.problems import Problem, for_steps, framework_of, has_validation_loss, is_problem, refuse_model
from problems.data.sources import VARIABLE

ProblemSpec = Tree  # a name, a callable, `{name, options}`, `{family, …}` or a list of these
AnySettings = TypeVar("AnySettings", bound=ProblemSettings)

FUNCTIONS = [name for name in problems.__all__ if name.islower()]
MAX_TASKS = 1000
_DEFAULT_DRAWS = 16


class _Named(Settings):
    name: ProblemSpec
    options: dict[str, Any] | None = None


class _Family(Settings):
    family: ProblemSpec
    size: Count | None = pydantic.Field(None, le=MAX_TASKS)
    seed: Whole = 0
    rescale: tuple[Positive, Positive] | None = None


class ProblemFactory(NamedTuple):
    """A function that is a problem, or that returns problems, with its options."""

    function: Callable[..., Any]
    options: dict[str, Any]
    rescale: tuple[float, float] | None = None
    name: str = ""

    @property
    def label(self) -> str:
        """As a call, with long values cut short."""
        options = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in self.options.items())
        return f"{self.name}({options})"


class TaskFamily(NamedTuple):
    """A spec's problems, ready to run."""

    tasks: list[Task]
    split: str | None  # of the data, if the problems have any
    labels: list[str]  # one for each task

    @property
    def framework(self) -> str:
        """The framework that all of the tasks are written in."""
        return self.tasks[0].framework

    @property
    def target(self) -> Target:
        """The target that the tasks were made for."""
        return "validation" if self.tasks[0].validates else "training"


class BuiltProblems(NamedTuple):
    """A spec's problems, before they are traced."""

    problems: list[Problem]  # One that a family has twice is the same object.
    split: str | None
    labels: list[str]


def factories_of(spec: ProblemSpec, mode: str | None) -> list[ProblemFactory]:
    """Checks names and options, without loading any data."""
    if isinstance(spec, list | tuple):
        spec = {"family": spec}
    if not isinstance(spec, Mapping):
        spec = {"name": spec}
    if "family" in spec:
        return _family_factories(parse(_Family, spec, "key"), mode)
    named = parse(_Named, spec, "key")
    function = _function(named.name)
    options = dict(named.options or {})
    if mode and "mode" in parameters(function):
        options["mode"] = mode
    given_later = {name: None for name in ("seed", "validation") if name in parameters(function)}
    with inside("options"):
        complete_options(function, options | given_later)
    name = named.name if isinstance(named.name, str) else getattr(named.name, "__name__", type(named.name).__name__)
    return [ProblemFactory(function, options, name=name)]


def built_problems(spec: ProblemSpec, settings: ProblemSettings) -> BuiltProblems:
    """Builds each distinct problem once, which loads its data."""
    with _as_the_settings_say(settings):
        factories = factories_of(spec, settings.mode)
        each = _built_once_each(factories)
    splits = sorted(set(filter(None, map(_split_of, factories))))
    if settings.mode and not splits:
        warnings.warn("The problem has no `mode` parameter, so the setting `mode` has no effect.", stacklevel=1)
    labels = [factory.label for factory, made in zip(factories, each, strict=True) for _ in made]
    return BuiltProblems(list(itertools.chain(*each)), " and ".join(splits) or None, labels)


def with_target(settings: AnySettings, all_problems: list[Problem]) -> AnySettings:
    """Fills in the settings' target. Unless they name one, it is the validation loss if every problem has one."""
    can_validate = all(map(has_validation_loss, all_problems))
    return settings.model_copy(update={"target": settings.target or ("validation" if can_validate else "training")})


def task_family(spec: ProblemSpec, settings: ProblemSettings) -> TaskFamily:
    """Builds and binds a spec's problems."""
    found = built_problems(spec, settings)
    return family_of(found, with_target(settings, found.problems))


def family_of(found: BuiltProblems, settings: ProblemSettings) -> TaskFamily:
    """Binds each distinct problem once. The settings must have a target."""
    tasks_of.common_framework(found.problems)
    distinct = {id(problem): problem for problem in found.problems}
    tasks = {key: task_of(problem, settings) for key, problem in distinct.items()}
    return TaskFamily([tasks[id(problem)] for problem in found.problems], found.split, found.labels)


def task_of(problem: Problem, settings: ProblemSettings) -> Task:
    """Binds a problem that has been built. The settings must have a target."""
    with _as_the_settings_say(settings):
        return tasks_of.task_of(problem, settings.seed, settings.validates)


def _built_once_each(factories: list[ProblemFactory]) -> list[list[Problem]]:
    by_factory: dict[str, list[Problem]] = {}
    made = []
    for factory in factories:
        key = fingerprint([id(factory.function), factory.options, factory.rescale])
        if key not in by_factory:
            by_factory[key] = _build(factory)
        made.append(by_factory[key])
    return made


def _function(name: ProblemSpec) -> Callable[..., Any]:
    found = _look_up(name) if isinstance(name, str) else name
    refuse_model(found)
    if isinstance(found, list | tuple) or framework_of(found) == PYTORCH:
        return lambda: found
    if not callable(found):
        raise UserError(
            "should be a problem, as problems.from_torch and from_keras make one, or a preset, "
            f"package.module:function or {{name, options}}; got {reprlib.repr(found)}"
        )
    return found


def _look_up(name: str) -> object:
    if ":" in name:
        return import_object(name)
    preset = preset_of(name)
    if not preset and name not in FUNCTIONS:
        raise unknown("problem", name, dict.fromkeys([*PRESETS, *FUNCTIONS, "package.module:function"]))
    return getattr(problems, preset.function if preset else name)


def _family_factories(family: _Family, mode: str | None) -> list[ProblemFactory]:
    entries = family.family if isinstance(family.family, list | tuple) else [family.family]
    factories = []
    with inside("family"):
        for index, entry in enumerate(entries):
            seed = derive_seed(family.seed, "entry", index) if index else family.seed  # so that entries draw apart
            for variant in _variants(entry, family.size, seed):
                factories += factories_of(variant, mode)
                if len(factories) > MAX_TASKS:
                    raise UserError(f"has more tasks than the limit of {MAX_TASKS:,}")
        if not factories:
            raise UserError(f"should have 1 to {MAX_TASKS:,} tasks; got 0")
    return [factory._replace(rescale=family.rescale or factory.rescale) for factory in factories]


def _variants(entry: ProblemSpec, size: int | None, seed: int) -> Iterator[ProblemSpec]:
    """Expands an entry of a family: all of a grid, with random values drawn until there are `size` variants."""
    refuse_model(entry)
    if is_problem(entry):
        entry = literal(entry)
    count = syntax.least_variants(entry)
    if count > MAX_TASKS:
        raise UserError(f"has more tasks than the limit of {MAX_TASKS:,}")
    if not all(_is_plain_grid(found) for _, found in syntax.find_varying(entry)):
        count = size or max(_DEFAULT_DRAWS, count)
    passes = (Expansion(seed, repeat).variants({"problem": entry}) for repeat in itertools.count())
    for variant in itertools.islice(itertools.chain.from_iterable(passes), count):
        yield variant.spec["problem"]


def _is_plain_grid(found: Varying) -> bool:
    return isinstance(found, Grid) and all(_is_plain_grid(inner) for _, inner in syntax.find_varying(found.values))


def _build(factory: ProblemFactory) -> list[Problem]:
    """Builds a factory's problems.

    Its function may be a problem itself, or return some; only calling it tells which.
    """
    function = partial(factory.function, **factory.options) if factory.options else factory.function
    arguments = {"seed": _first_seed()} if _needs_a_seed(factory) else {}
    result = for_steps(function, validates=False)(**arguments)
    parts = result if isinstance(result, list | tuple) else [result]
    for part in parts:
        refuse_model(part)
    return [_rescaled(problem, factory) for problem in (parts if all(map(is_problem, parts)) else [function])]


def _first_seed() -> object:
    seed = np.zeros(2, np.int32)
    return sys.modules["tensorflow"].constant(seed) if "tensorflow" in sys.modules else seed


def _needs_a_seed(factory: ProblemFactory) -> bool:
    seed = parameters(factory.function).get("seed")
    if seed is None or "seed" in factory.options:
        return False
    return seed.default is inspect.Parameter.empty or (seed.default is None and "tensorflow" in sys.modules)


def _rescaled(problem: Problem, factory: ProblemFactory) -> Problem:
    if factory.rescale and framework_of(problem) == PYTORCH:
        raise UserError("is only for TensorFlow problems", "rescale")
    return problems.rescaled(problem, *factory.rescale) if factory.rescale else problem


def _split_of(factory: ProblemFactory) -> str | None:
    mode = parameters(factory.function).get("mode")
    return str(factory.options.get("mode", mode.default)) if mode else None


@contextmanager
def _as_the_settings_say(settings: ProblemSettings) -> Iterator[None]:
    """Applies the settings' data folder and seed within, and reports a ProblemError as a UserError."""
    variables = {VARIABLE: str(settings.data_dir)} if settings.data_dir else {}
    try:
        with with_variables(variables), seeded_globals(settings.seed):
            yield
    except problems.ProblemError as error:
        raise UserError(str(error)) from None
