"""Net assignments, which say which net steps which variables."""

import fnmatch
import reprlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeGuard

from l2l.errors import UserError, inside, listing, unknown
from l2l.nets.arrays import Shape

Assignments = Sequence[tuple[str, Sequence[str]]] | Mapping[str, Sequence[str]]  # as users write them
NamesByNet = dict[str, list[str]]

FROZEN = "frozen"  # in place of a net id, for the variables that are meant to have no net


class Assignable(Protocol):
    """A net or a rule."""

    def check_shape(self, shape: Shape) -> None: ...


class Model(NamedTuple):
    """The variables of a problem or of a user's model."""

    shapes: Mapping[str, Shape]  # of those that can be stepped, by name
    fixed: Collection[str] = ()  # the names of the others
    outer: Collection[str] | None = None  # those of embeddings and of the outer layers, if their classes are known


def patterns_of(assignments: Assignments | None, net_ids: Sequence[str]) -> NamesByNet:
    """Gives the names and patterns that each net was given. A single net gets every variable by default."""
    if assignments is None:
        if len(net_ids) > 1:
            raise UserError(f"is required, since there are several nets: {listing(net_ids)}")
        return {net_ids[0]: ["*"]}
    pairs = list(assignments.items()) if isinstance(assignments, Mapping) else assignments
    if not _is_list(pairs) or not pairs or not all(_is_list(pair) and len(pair) == 2 for pair in pairs):
        raise UserError(f"should pair net ids with lists of variable names; got {reprlib.repr(assignments)}")
    patterns: NamesByNet = {}
    for net_id, names in pairs:
        if net_id not in (*net_ids, FROZEN):
            raise unknown("net id", net_id, [*net_ids, FROZEN])
        if net_id in patterns:
            raise UserError(f'the net id "{net_id}" is repeated; list each once (nets: {listing(net_ids)})')
        with inside(net_id):
            patterns[net_id] = _checked_names(names)
    return patterns


def assign(patterns: NamesByNet, nets: Mapping[str, Assignable], models: Sequence[Model]) -> NamesByNet:
    """Matches each net's patterns to its variables' names. In a family, a name need only be in some task."""
    names = _variable_names(models)
    assigned = {}
    for net_id, net_patterns in patterns.items():
        if net_id not in nets:  # It is FROZEN.
            continue
        with inside(net_id):
            matched = {name for pattern in net_patterns for name in _matches(pattern, names, models)}
            for model in models:
                _check_shapes(nets[net_id], {name: shape for name, shape in model.shapes.items() if name in matched})
        assigned[net_id] = [name for name in names if name in matched]
    if not any(assigned.values()):
        raise UserError(f"gives no net a variable (variables: {listing(names)})")
    return assigned


def unassigned(patterns: NamesByNet, assigned: NamesByNet, models: Sequence[Model]) -> list[str]:
    """Lists the names of the variables that no net steps, and that aren't listed as frozen."""
    stepped = {name for names in assigned.values() for name in names}
    frozen = [pattern.removesuffix(":0") for pattern in patterns.get(FROZEN, [])]
    left_out = [name for name in _variable_names(models) if name not in stepped and name not in frozen]
    return [name for name in left_out if not any(fnmatch.fnmatchcase(name, pattern) for pattern in frozen)]


def unassigned_message(names: Sequence[str]) -> str:
    """Words the error or warning for variables that have no net."""
    return (
        f"these variables have no net, so they would keep their values: {listing(names)}. "
        f'Give them one, or list them under "{FROZEN}", where "*" stands for all that have none'
    )


def _is_list(value: object) -> TypeGuard[Sequence]:
    return isinstance(value, list | tuple)


def _checked_names(names: object) -> list[str]:
    if isinstance(names, str):
        return [names]
    if not _is_list(names) or not all(isinstance(name, str) for name in names):
        raise UserError(f"should be a list of variable names; got {reprlib.repr(names)}")
    return list(names)


def _variable_names(models: Sequence[Model]) -> list[str]:
    return list(dict.fromkeys(name for model in models for name in model.shapes))


def _matches(pattern: str, names: list[str], models: Sequence[Model]) -> list[str]:
    pattern = pattern.removesuffix(":0")
    if pattern in names:
        return [pattern]
    matches = [name for name in names if fnmatch.fnmatchcase(name, pattern)]
    if matches:
        return matches
    if any(pattern in model.fixed for model in models):
        raise UserError(f'the variable "{pattern}" is not trainable (trainable: {listing(names)})')
    raise unknown("variable", pattern, names)


def _check_shapes(net: Assignable, shapes: Mapping[str, Shape]) -> None:
    for name, shape in shapes.items():
        try:
            net.check_shape(shape)
        except ValueError as error:
            raise UserError(f'{type(net).__name__} can\'t step "{name}", of shape {list(shape)}: {error}') from None
