"""Turns what a user wrote for a problem into the problems that it stands for."""

import inspect
import itertools
import os
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pydantic
import tensorflow as tf

import problems
from l2l._support.fingerprints import fingerprint
from l2l._support.importing import import_object
from l2l._support.seeds import derive_seed, seeded_globals
from l2l._support.validation import Count, Positive, Settings, Whole, complete_options, parameters, parse
from l2l.errors import UserError, inside, unknown
from l2l.experiment.presets import PRESETS, Preset
from l2l.experiment.settings import ProblemSettings
from l2l.meta.binding.binding import Binding, bind
from l2l.space import distributions as space
from l2l.space.variants import expand
from problems.data.sources import VARIABLE

FUNCTIONS = [name for name in problems.__all__ if name.islower()]
MAX_MEMBERS = 1000


class _Named(Settings):
    name: Any
    options: dict[str, Any] | None = None


class _Family(Settings):
    family: Any
    size: Count | None = pydantic.Field(None, le=MAX_MEMBERS)
    seed: Whole = 0
    rescale: tuple[Positive, Positive] | None = None


class Member(NamedTuple):
    function: Callable[..., Any]
    options: dict[str, Any]
    rescale: tuple[float, float] | None = None


def preset_of(spec: Any) -> Preset | None:
    name = spec.get("name") if isinstance(spec, Mapping) else spec
    return PRESETS.get(name) or PRESETS.get(name.replace("_", "-")) if isinstance(name, str) else None


def members_of(spec: Any, mode: str | None) -> list[Member]:
    """Checks names and options, without loading any data."""
    if isinstance(spec, list | tuple) or (isinstance(spec, Mapping) and "family" in spec):
        return _family(parse(_Family, spec if isinstance(spec, Mapping) else {"family": spec}, "key"), mode)
    named = parse(_Named, spec if isinstance(spec, Mapping) else {"name": spec}, "key")
    function, options = _function(named.name), dict(named.options or {})
    if mode and "mode" in parameters(function):
        options["mode"] = mode
    with inside("options"):
        complete_options(function, options | ({"seed": None} if "seed" in parameters(function) else {}))
    return [Member(function, options)]


def _function(name: Any) -> Callable[..., Any]:
    if preset := preset_of(name):
        name = preset.function
    if isinstance(name, str):
        if ":" not in name and name not in FUNCTIONS:
            raise unknown("problem", name, dict.fromkeys([*PRESETS, *FUNCTIONS, "package.module:function"]))
        name = import_object(name) if ":" in name else getattr(problems, name)
    if isinstance(name, list | tuple):
        return lambda: name
    if not callable(name):
        raise UserError(f"should be a preset, package.module:function or {{name, options}}; got {reprlib.repr(name)}")
    return name


def _family(family: _Family, mode: str | None) -> list[Member]:
    """A list's entries, or a space's variants. Random values are drawn until there are `size` variants."""
    entries = family.family if isinstance(family.family, list | tuple) else [family.family]
    members = []
    with inside("family"):
        for index, entry in enumerate(entries):
            if space.least_variants(entry) > MAX_MEMBERS:
                raise UserError(f"has more members than the limit of {MAX_MEMBERS:,}")
            entry = space.literal(entry) if callable(entry) else entry
            seed = derive_seed(family.seed, "entry", index) if index else family.seed  # so that entries draw apart
            variants = (v["problem"] for n in itertools.count() for _, v in expand({"problem": entry}, seed, n))
            is_grid = all(_is_grid(found) for _, found in space.find_varying(entry))
            size = space.least_variants(entry) if is_grid else family.size or max(16, space.least_variants(entry))
            members += [member for variant in itertools.islice(variants, size) for member in members_of(variant, mode)]
        if not 0 < len(members) <= MAX_MEMBERS:
            raise UserError(f"should have 1 to {MAX_MEMBERS:,} members; got {len(members):,}")
    return [member._replace(rescale=family.rescale or member.rescale) for member in members]


def _is_grid(found: Any) -> bool:
    return isinstance(found, space.Grid) and all(_is_grid(inner) for _, inner in space.find_varying(found.values))


class Bound(NamedTuple):
    bindings: list[Binding]
    split: str | None  # of the data, if the problem has any


def bound(spec: Any, settings: ProblemSettings) -> Bound:
    """Builds and binds each distinct member once."""
    made: dict[str, list[Binding]] = {}
    bindings, splits = [], set()
    with _data_in(settings.data_dir), seeded_globals(settings.seed):
        for member in members_of(spec, settings.mode):
            if (key := fingerprint(tuple(member))) not in made:
                made[key] = bind(_build(member), settings.seed)
            bindings += made[key]
            if parameter := parameters(member.function).get("mode"):
                splits.add(str(member.options.get("mode", parameter.default)))
    return Bound(bindings, " and ".join(sorted(splits)) or None)


def _build(member: Member) -> Any:
    """A function may be a problem itself, or return one; only calling it tells which."""
    function, options = member.function, member.options
    problem = partial(function, **options) if options else function
    is_seeded = "seed" in parameters(function) and "seed" not in options
    default = parameters(function)["seed"].default if is_seeded else 0
    result = problem(seed=tf.constant([0, 0])) if default is None or default is inspect.Parameter.empty else problem()
    if isinstance(result, list | tuple) and all(map(callable, result)):
        return [_rescaled(own, member) for own in result]
    return _rescaled(result if callable(result) else problem, member)


def _rescaled(problem: Any, member: Member) -> Any:
    return problems.rescaled(problem, *member.rescale) if member.rescale else problem


@contextmanager
def _data_in(folder: os.PathLike[str] | None) -> Iterator[None]:
    before = os.environ.get(VARIABLE)
    if folder:
        os.environ[VARIABLE] = os.fspath(folder)
    try:
        yield
    except problems.ProblemError as error:
        raise UserError(str(error)) from None
    finally:
        os.environ.pop(VARIABLE, None)
        os.environ.update({VARIABLE: before} if before else {})
