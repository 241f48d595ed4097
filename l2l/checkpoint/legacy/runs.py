"""Finds and upgrades the training runs that version 1 stored."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from l2l._support.readable import Json
from l2l.checkpoint import state as checkpoints
from l2l.checkpoint.legacy.defaults import DEFAULTS
from l2l.checkpoint.state import StateTree
from l2l.errors import UserError

STATE_KEYS = {"epoch", "streak", "evaluated_at", "weights", "adam", "best", "losses"}  # Every version has these.

_LATER_SETTINGS = {"target", "min_num_steps", "stagger", "clip_differences", "scale_differences", "net_decay"}


def version_1_settings(folder: Path) -> dict[str, Json] | None:
    """Reads the settings of a folder's run, if it has begun, and did so with the defaults of version 1."""
    with suppress(UserError):
        saved = checkpoints.read(folder / checkpoints.FILE)
        if "settings" in saved and saved.get("defaults_version", 1) == 1 and saved["state"]["epoch"]:
            return saved["settings"]
    return None


def stored_value(settings: Mapping[str, Json], name: str) -> Json:
    """Looks up a stored run's setting. One that is newer than the run has the value that does what the run did."""
    return settings.get(name, DEFAULTS.get(name))


def naming_settings(settings: Mapping[str, Json]) -> dict[str, Json]:
    """Picks the settings that name a run's folder. Newer ones count only if they are used, so that old names hold."""
    return {name: value for name, value in settings.items() if name not in _LATER_SETTINGS or value != DEFAULTS[name]}


def upgraded_state(state: StateTree, validates: bool) -> StateTree:
    """Fills in what a training's state of version 1 lacks. Under the validation target it has no training losses."""
    training_losses = state["losses"] * math.nan if validates else state["losses"]
    return {"training_losses": training_losses, "start": None} | state


def upgraded_row(row: dict[str, Json], validates: bool) -> dict[str, Json]:
    """Moves the validation loss in a history's row of version 1 out of the training loss's column."""
    if not validates or "validation_loss" in row:
        return row
    return row | {"training_loss": None, "validation_loss": row["training_loss"]}
