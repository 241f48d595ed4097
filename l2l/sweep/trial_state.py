"""A trial's `state` as a checkpoint can hold it, and back. Arrays and named tuples return as what they were."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from l2l._support.importing import path_of
from l2l._support.readable import as_numpy, is_array, is_random_key
from l2l.checkpoint.state import StateTree

_KIND = "__l2l_kind__"  # marks a dict that stands for something else
_PACKAGES = ("torch", "jaxlib", "jax", "tensorflow")
_WITH_NAMED_TUPLES = ("optax", "flax")


def stored(state: object) -> StateTree:
    """Copies a state into plain containers and NumPy's arrays, so that the driver needs no framework."""
    if isinstance(state, Mapping):
        return {key: stored(item) for key, item in state.items()}
    if isinstance(state, tuple) and hasattr(state, "_fields") and not type(state).__module__.startswith("l2l."):
        return {_KIND: "named tuple", "class": path_of(type(state)), "items": list(map(stored, state))}
    if isinstance(state, list | tuple):
        return (list if isinstance(state, list) else tuple)(map(stored, state))
    if is_random_key(state):
        return {_KIND: "key", "array": as_numpy(state), "dtype": str(sys.modules["jax"].random.key_impl(state))}
    packages = [base.__module__.partition(".")[0] for base in type(state).__mro__]
    package = next((name for name in packages if name in _PACKAGES), None)
    if package and is_array(state):
        dtype = getattr(state.dtype, "name", None) or str(state.dtype).removeprefix("torch.")  # type: ignore[attr-defined]
        return {_KIND: package, "array": as_numpy(state).copy(), "dtype": dtype}
    return state


def restored(state: StateTree) -> object:
    """Undoes `stored`."""
    if isinstance(state, list | tuple):
        return type(state)(map(restored, state))
    if not isinstance(state, dict):
        return state
    match state.get(_KIND):
        case "named tuple":
            return _named_tuple(state["class"], tuple(map(restored, state["items"])))
        case "torch":
            torch = import_module("torch")
            return torch.tensor(state["array"]).to(getattr(torch, state["dtype"]))
        case "jax" | "jaxlib":
            return import_module("jax.numpy").asarray(state["array"], state["dtype"])
        case "key":
            return import_module("jax.random").wrap_key_data(state["array"], impl=state["dtype"])
        case "tensorflow":
            return import_module("tensorflow").cast(state["array"], state["dtype"])
    return {key: restored(item) for key, item in state.items()}


def _named_tuple(path: str, items: tuple[object, ...]) -> tuple[object, ...]:
    """Restores a named tuple.

    A class that isn't defined yet gives a plain tuple, as a file can't cause other imports.
    """
    module, _, name = path.partition(":")
    package = module.partition(".")[0]
    if package in _WITH_NAMED_TUPLES:
        import_module(package)
    found: Any = vars(sys.modules[module]).get(name) if module in sys.modules else None
    is_named_tuple = isinstance(found, type) and issubclass(found, tuple) and hasattr(found, "_make")
    return found._make(items) if is_named_tuple else items
