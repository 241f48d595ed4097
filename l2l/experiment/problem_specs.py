"""Turns what a user wrote for a problem into the problems that it stands for."""

import inspect
import itertools
import reprlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pydantic
import tensorflow as tf

import problems
from l2l._support.environment import with_variables
from l2l._support.fingerprints import fingerprint
from l2l._support.importing import import_object
from l2l._support.seeds import derive_seed, seeded_globals
from l2l._support.signatures import complete_options, parameters, takes
from l2l._support.validation import Count, Positive, Settings, Whole, parse
from l2l.errors import UserError, inside, unknown
from l2l.experiment.presets import PRESETS, preset_of
from l2l.experiment.settings import ProblemSettings
from l2l.meta.binding.binding import Binding
from l2l.meta.binding.family import bind
from l2l.meta.binding.tracing import Problem, for_steps, refuse_keras_model
from l2l.meta.options import Target
from l2l.space import syntax
from l2l.space.distributions import Grid, Varying, literal
from l2l.space.trees import Tree
from l2l.space.variants import Expansion
from problems.data.sources import VARIABLE

ProblemSpec = Tree  # a name, a callable, `{name, options}`, `{family, …}` or a list of these
AnySettings = TypeVar("AnySettings", bound=ProblemSettings)

FUNCTIONS = [name for name in problems.__all__ if name.islower()]
MAX_MEMBERS = 1000
_DEFAULT_DRAWS = 16


class _Named(Settings):
    name: ProblemSpec
    options: dict[str, Any] | None = None


class _Family(Settings):
    family: ProblemSpec
    size: Count | None = pydantic.Field(None, le=MAX_MEMBERS)
    seed: Whole = 0
    rescale: tuple[Positive, Positive] | None = None


class Member(NamedTuple):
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


class BoundProblems(NamedTuple):
    """A spec's problems, ready to run."""

    bindings: list[Binding]
    split: str | None  # of the data, if the problems have any
    labels: list[str]  # one for each binding

    @property
    def target(self) -> Target:
        """The one that they were bound for."""
        return "validation" if self.bindings[0].validates else "training"


class BuiltProblems(NamedTuple):
    """A spec's problems, before they are traced."""

    problems: list[Problem]  # One that a family has twice is the same object.
    split: str | None
    labels: list[str]


def members_of(spec: ProblemSpec, mode: str | None) -> list[Member]:
    """Checks names and options, without loading any data."""
    if isinstance(spec, list | tuple):
        spec = {"family": spec}
    if not isinstance(spec, Mapping):
        spec = {"name": spec}
    if "family" in spec:
        return _family_members(parse(_Family, spec, "key"), mode)
    named = parse(_Named, spec, "key")
    function = _function(named.name)
    options = dict(named.options or {})
    if mode and "mode" in parameters(function):
        options["mode"] = mode
    given_later = {name: None for name in ("seed", "validation") if name in parameters(function)}
    with inside("options"):
        complete_options(function, options | given_later)
    name = named.name if isinstance(named.name, str) else getattr(function, "__name__", type(function).__name__)
    return [Member(function, options, name=name)]


def built(spec: ProblemSpec, settings: ProblemSettings) -> BuiltProblems:
    """Builds each distinct member once, which loads its data."""
    with _as_the_settings_say(settings):
        members = members_of(spec, settings.mode)
        each = _built_once_each(members)
    splits = sorted(set(filter(None, map(_split_of, members))))
    if settings.mode and not splits:
        warnings.warn("The problem has no `mode` parameter, so the setting `mode` has no effect.", stacklevel=1)
    labels = [member.label for member, own in zip(members, each, strict=True) for _ in own]
    return BuiltProblems(list(itertools.chain(*each)), " and ".join(splits) or None, labels)


def with_target(settings: AnySettings, all_problems: list[Problem]) -> AnySettings:
    """The settings with a target. Unless they name one, it is the validation loss if every problem has one."""
    can_validate = all(takes(problem, "validation") for problem in all_problems)
    return settings.model_copy(update={"target": settings.target or ("validation" if can_validate else "training")})


def bound(spec: ProblemSpec, settings: ProblemSettings) -> BoundProblems:
    """Builds and binds a spec's problems."""
    found = built(spec, settings)
    return bound_all(found, with_target(settings, found.problems))


def bound_all(found: BuiltProblems, settings: ProblemSettings) -> BoundProblems:
    """Binds each distinct problem once. The settings must have a target."""
    distinct = {id(problem): problem for problem in found.problems}
    bindings = {key: bound_one(problem, settings) for key, problem in distinct.items()}
    return BoundProblems([bindings[id(problem)] for problem in found.problems], found.split, found.labels)


def bound_one(problem: Problem, settings: ProblemSettings) -> Binding:
    """Binds a problem that has been built. The settings must have a target."""
    with _as_the_settings_say(settings):
        return bind(problem, settings.seed, settings.validates)[0]


def _built_once_each(members: list[Member]) -> list[list[Problem]]:
    by_member: dict[str, list[Problem]] = {}
    made = []
    for member in members:
        key = fingerprint([id(member.function), member.options, member.rescale])
        if key not in by_member:
            by_member[key] = _build(member)
        made.append(by_member[key])
    return made


def _function(name: ProblemSpec) -> Callable[..., Any]:
    found = _look_up(name) if isinstance(name, str) else name
    if isinstance(found, list | tuple):
        return lambda: found
    if not callable(found):
        raise UserError(f"should be a preset, package.module:function or {{name, options}}; got {reprlib.repr(found)}")
    refuse_keras_model(found)
    return found


def _look_up(name: str) -> object:
    if ":" in name:
        return import_object(name)
    preset = preset_of(name)
    if not preset and name not in FUNCTIONS:
        raise unknown("problem", name, dict.fromkeys([*PRESETS, *FUNCTIONS, "package.module:function"]))
    return getattr(problems, preset.function if preset else name)


def _family_members(family: _Family, mode: str | None) -> list[Member]:
    entries = family.family if isinstance(family.family, list | tuple) else [family.family]
    members = []
    with inside("family"):
        for index, entry in enumerate(entries):
            seed = derive_seed(family.seed, "entry", index) if index else family.seed  # so that entries draw apart
            for variant in _variants(entry, family.size, seed):
                members += members_of(variant, mode)
                if len(members) > MAX_MEMBERS:
                    raise UserError(f"has more members than the limit of {MAX_MEMBERS:,}")
        if not members:
            raise UserError(f"should have 1 to {MAX_MEMBERS:,} members; got 0")
    return [member._replace(rescale=family.rescale or member.rescale) for member in members]


def _variants(entry: ProblemSpec, size: int | None, seed: int) -> Iterator[ProblemSpec]:
    """All of a grid's. Random values are drawn until there are `size` variants."""
    if callable(entry):
        entry = literal(entry)
    count = syntax.least_variants(entry)
    if count > MAX_MEMBERS:
        raise UserError(f"has more members than the limit of {MAX_MEMBERS:,}")
    if not all(_is_plain_grid(found) for _, found in syntax.find_varying(entry)):
        count = size or max(_DEFAULT_DRAWS, count)
    passes = (Expansion(seed, repeat).variants({"problem": entry}) for repeat in itertools.count())
    for variant in itertools.islice(itertools.chain.from_iterable(passes), count):
        yield variant.spec["problem"]


def _is_plain_grid(found: Varying) -> bool:
    return isinstance(found, Grid) and all(_is_plain_grid(inner) for _, inner in syntax.find_varying(found.values))


def _build(member: Member) -> list[Problem]:
    """A function may be a problem itself, or return problems; only calling it tells which."""
    function = partial(member.function, **member.options) if member.options else member.function
    arguments = {"seed": tf.constant([0, 0])} if _needs_a_seed(member) else {}
    result = for_steps(function, validates=False)(**arguments)
    if isinstance(result, list | tuple) and all(map(callable, result)):
        return [_rescaled(problem, member) for problem in result]
    return [_rescaled(result if callable(result) else function, member)]


def _needs_a_seed(member: Member) -> bool:
    seed = parameters(member.function).get("seed")
    if seed is None or "seed" in member.options:
        return False
    return seed.default is None or seed.default is inspect.Parameter.empty


def _rescaled(problem: Problem, member: Member) -> Problem:
    return problems.rescaled(problem, *member.rescale) if member.rescale else problem


def _split_of(member: Member) -> str | None:
    mode = parameters(member.function).get("mode")
    return str(member.options.get("mode", mode.default)) if mode else None


@contextmanager
def _as_the_settings_say(settings: ProblemSettings) -> Iterator[None]:
    """With their data folder and their seed."""
    variables = {VARIABLE: str(settings.data_dir)} if settings.data_dir else {}
    try:
        with with_variables(variables), seeded_globals(settings.seed):
            yield
    except problems.ProblemError as error:
        raise UserError(str(error)) from None
