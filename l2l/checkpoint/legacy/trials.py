"""Finds the trials that version 1 stored with no identity in their records."""

from collections.abc import Mapping
from pathlib import Path

from l2l._support.readable import Json


def find_by_params(
    candidates: Mapping[Path, tuple[Mapping[str, Json], Json]], run: str, repeat: int, params: Json
) -> Path | None:
    """Finds a trial's folder, given each candidate's `trial.json` and `params.json`. Its record then gets an identity.

    Version 1 knew functions by their bare names, so this may take another function of the same name for the trial's.
    """
    for folder, (record, stored_params) in candidates.items():
        if (record.get("run"), record.get("repeat"), stored_params) == (run, repeat, params):
            return folder
    return None
