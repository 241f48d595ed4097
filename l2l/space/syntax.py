"""Finds the values that vary in a spec, in whichever way they are written."""

import gc
import inspect
import reprlib
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from l2l.errors import UserError, inside
from l2l.space import distributions, expressions, trees
from l2l.space.distributions import Choice, Computed, Grid, Literal, Range, Varying
from l2l.space.trees import Path, Tree

Meaning = Varying | Literal

_RANGES: dict[str, Callable[..., Range]] = {
    "uniform": distributions.uniform,
    "loguniform": distributions.loguniform,
    "randint": distributions.randint,
}
_OTHER_TOOLS_SPACES = (
    "ray.tune.search.sample.Domain",
    "optuna.distributions.BaseDistribution",
    "hyperopt.pyll.base.Apply",
    "skopt.space.space.Dimension",
)
_OBJECT_DEPTH = 8  # how far into an object a stray space is looked for
_NOT_SEARCHED = (Literal, type, types.ModuleType, types.FunctionType, str, int, float, types.NoneType)


def meaning(value: Tree, path: Path = ()) -> Meaning | None:
    """Finds what a value stands for, or gives None for a plain value or container. Errors name `path`."""
    if isinstance(value, types.FunctionType):
        return Computed(value) if _is_computed(value) else None
    if not isinstance(value, dict):
        return value if isinstance(value, Meaning) else None
    if len(value) != 1:
        return None
    try:
        return _written_meaning(*next(iter(value.items())))
    except UserError:
        with inside(trees.place(path)):
            raise


def find_varying(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Varying]]:
    """Yields the outermost values that vary, with their paths."""
    found = meaning(tree, path)
    if found is None:
        for key, child in trees.children(tree, path):
            yield from find_varying(child, (*path, key))
    elif not isinstance(found, Literal):
        yield path, found


def without_literals(tree: Tree) -> Tree:
    """Copies the containers of a tree where nothing varies any more, with each literal's value in its place."""
    found = meaning(tree)
    if isinstance(found, Literal):
        return _copied(found.value)
    if trees.is_container(tree):
        return trees.mapped(tree, lambda _, child: without_literals(child))
    return _copied(tree)


def least_variants(tree: Tree, path: Path = ()) -> int:
    """Counts without expanding, and checks every option. Only computed grids and choices can make it more."""
    count = 1
    for place, found in find_varying(tree, path):
        if isinstance(found, Grid):
            count *= sum(least_variants(value, place) for value in found.values)
        elif isinstance(found, Choice):
            count *= min(least_variants(option, place) for option in found.options)
    return count


def refuse_spaces_in_objects(tree: Tree, path: Path = ()) -> None:
    """Raises a UserError if an object, such as a dataclass, holds a space that would reach a trial unexpanded."""
    found = meaning(tree, path)
    if isinstance(found, Grid | Choice):
        for option in found.values if isinstance(found, Grid) else found.options:
            refuse_spaces_in_objects(option, path)
    elif found is None and trees.is_container(tree):
        for key, child in trees.children(tree, path):
            refuse_spaces_in_objects(child, (*path, key))
    elif found is None and _is_another_tools_space(tree):
        raise UserError(
            f"this {type(tree).__name__} is a space of {type(tree).__module__.partition('.')[0]}'s, which would reach "
            "the trial undrawn; use l2l.sweep's uniform, loguniform, randint, choice or sample_from",
            trees.place(path),
        )
    elif found is None and _holds_a_space(tree):
        raise UserError(
            f"this {type(tree).__name__} holds a grid or a random value, but only dicts, lists and tuples are "
            "expanded; give its fields as a dict, or wrap it in literal(...) to pass it as it is",
            trees.place(path),
        )


def _is_computed(function: types.FunctionType) -> bool:
    names = list(inspect.signature(function).parameters)
    return names == ["spec"] or (len(names) == 1 and function.__name__ == "<lambda>")


def _written_meaning(key: object, argument: Tree) -> Meaning | None:
    if key in ("grid_search", "choice"):
        if isinstance(argument, Iterator | Mapping):  # An iterator would be empty at the second look.
            raise UserError(f"{key} takes a list of at least one value; got {reprlib.repr(argument)}")
        values = distributions.checked_values(key, argument)
        return Grid(values) if key == "grid_search" else Choice(values)
    if key == "eval" and isinstance(argument, str):
        return Computed(expressions.parsed(argument))
    if key == "literal":
        return Literal(argument)
    if key in _RANGES and not isinstance(argument, bool):
        if not isinstance(argument, list | tuple) or len(argument) != 2:
            raise UserError(f"{key} takes [lower, upper]; got {reprlib.repr(argument)}")
        return _RANGES[key](*argument)
    return None


def _copied(tree: Tree) -> Tree:
    if trees.is_container(tree):
        return trees.mapped(tree, lambda _, child: _copied(child))
    return set(tree) if type(tree) is set else tree


def _is_another_tools_space(value: object) -> bool:
    return any(f"{base.__module__}.{base.__name__}" in _OTHER_TOOLS_SPACES for base in type(value).__mro__)


def _holds_a_space(owner: object) -> bool:
    seen: set[int] = set()
    level = [owner]
    for _ in range(_OBJECT_DEPTH):
        level = [part for part in level if not isinstance(part, _NOT_SEARCHED) and id(part) not in seen]
        if not level:
            return False
        for part in level:
            with suppress(UserError):  # Then it only looks like one.
                if isinstance(meaning(part), Varying) or _is_another_tools_space(part):
                    return True
        seen.update(map(id, level))
        level = gc.get_referents(*level)
    return False
