"""Which net steps which variables."""

import fnmatch
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from l2l.errors import UserError, inside, listing, unknown
from l2l.nets.base import Net

Assignments = Sequence[tuple[str, Sequence[str]]] | Mapping[str, Sequence[str]]


class Owner(Protocol):
    """A bound problem or a Keras model, with its variables by name."""

    @property
    def variables(self) -> Mapping[str, Any]: ...

    @property
    def data_variables(self) -> Mapping[str, Any]: ...


def patterns_of(assignments: Any, net_ids: Sequence[str]) -> dict[str, list[str]]:
    """The names and patterns that each net was given."""
    if assignments is None:
        if len(net_ids) > 1:
            raise UserError(f"is required, since there are several nets: {listing(net_ids)}")
        return {net_ids[0]: ["*"]}
    pairs = list(assignments.items()) if isinstance(assignments, Mapping) else assignments
    if not _is_list(pairs) or not pairs or not all(_is_list(pair) and len(pair) == 2 for pair in pairs):
        raise UserError(f"should pair net ids with lists of variable names; got {reprlib.repr(assignments)}")
    patterns: dict[str, list[str]] = {}
    for net_id, names in pairs:
        if net_id not in net_ids:
            raise unknown("net id", net_id, net_ids)
        if net_id in patterns:
            raise UserError(f'the net id "{net_id}" is repeated; list each once (nets: {listing(net_ids)})')
        names = [names] if isinstance(names, str) else names
        if not _is_list(names) or not all(isinstance(name, str) for name in names):
            raise UserError(f"should be a list of variable names; got {reprlib.repr(names)}", net_id)
        patterns[net_id] = list(names)
    return patterns


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def assign(patterns: Mapping[str, list[str]], nets: Mapping[str, Net], owners: Sequence[Owner]) -> dict[str, list[str]]:
    """The names of each net's variables. In a family, a name need only be in some member."""
    names = _variable_names(owners)
    assigned = {}
    for net_id, own in patterns.items():
        with inside(net_id):
            matched = {name for pattern in own for name in _matches(pattern, names, owners)}
            assigned[net_id] = [name for name in names if name in matched]
            for owner in owners:
                _check_shapes(nets[net_id], owner, matched)
    if not any(assigned.values()):
        raise UserError(f"gives no net a variable (variables: {listing(names)})")
    return assigned


def unassigned(assigned: Mapping[str, list[str]], owners: Sequence[Owner]) -> list[str]:
    return [name for name in _variable_names(owners) if not any(name in own for own in assigned.values())]


def _variable_names(owners: Sequence[Owner]) -> list[str]:
    return list(dict.fromkeys(name for owner in owners for name in owner.variables))


def _matches(pattern: str, names: list[str], owners: Sequence[Owner]) -> list[str]:
    pattern = pattern.removesuffix(":0")
    if found := [pattern] if pattern in names else [name for name in names if fnmatch.fnmatchcase(name, pattern)]:
        return found
    if any(pattern in owner.data_variables for owner in owners):
        raise UserError(f'the variable "{pattern}" is not trainable (trainable: {listing(names)})')
    raise unknown("variable", pattern, names)


def _check_shapes(net: Net, owner: Owner, names: set[str]) -> None:
    for name, variable in owner.variables.items():
        try:
            if name in names:
                net.check_shape(tuple(variable.shape))
        except ValueError as error:
            shape = list(variable.shape)
            raise UserError(f'{type(net).__name__} can\'t step "{name}", of shape {shape}: {error}') from None
