"""Finds the files of the optimizer that a folder holds."""

import warnings
from pathlib import Path

from l2l.checkpoint import net_file
from l2l.errors import UserError, listing


def saved_files(place: Path) -> dict[str, Path]:
    """The files of the one optimizer that was last saved there."""
    files = net_file.at(place)
    if not files:
        raise UserError(f"{place} holds no {net_file.SUFFIX} file" if place.exists() else f"{place} does not exist")
    saved_with = {net_id: _ids_saved_with(file) for net_id, file in files.items()}
    if place.is_file():
        return files
    newest = max(files, key=lambda net_id: files[net_id].stat().st_mtime_ns)
    if newest in saved_with[newest] and set(saved_with[newest]) < files.keys():
        others = listing(files[net_id].name for net_id in files if net_id not in saved_with[newest])
        warnings.warn(f"{place} also holds an earlier optimizer's nets, which are left out: {others}", stacklevel=3)
        files = {net_id: file for net_id, file in files.items() if net_id in saved_with[newest]}
    for net_id, file in files.items():
        if len(saved_with[net_id]) > len(files):
            ids = listing(saved_with[net_id])
            raise UserError(f"{file} was saved as one of {ids}, but {place} has {listing(files)}")
    return files


def _ids_saved_with(file: Path) -> list[str]:
    description = net_file.read(file).description
    if description is None:
        raise UserError(f"{file} is the original's format, which has no options; load it with net_path")
    return description.saved_with
