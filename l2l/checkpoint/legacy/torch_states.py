"""Upgrades the `state_dict`s and pickles that version 1 of TorchOptimizer stored."""

from typing import Any

_DECAY_FACTOR = 1e-3  # Version 1's `weight_decay` was the share that a step takes off: this times today's.


def upgraded_group(group: dict[str, Any], steps_left: int | None) -> dict[str, Any]:
    """Gives a parameter group of version 1 its count of steps, and today's meaning of `weight_decay`."""
    if "steps_left" in group:
        return group
    return group | {"steps_left": steps_left, "weight_decay": group["weight_decay"] / _DECAY_FACTOR}


def upgraded_pickle(state: dict[str, Any], passed_rate_check: object) -> dict[str, Any]:
    """Turns the attributes of a pickled optimizer of version 1 into today's."""
    if "_orders" not in state:
        return state
    steps_left = state.get("_steps_left")
    return {name: value for name, value in state.items() if name not in ("_orders", "_steps_left")} | {
        "defaults": upgraded_group(state["defaults"], steps_left),
        "param_groups": [upgraded_group(group, steps_left) for group in state["param_groups"]],
        "_kinds": {},
        "_rate_check": passed_rate_check,
        "_asked_rates": [],
    }
