"""Finds the files of the optimizer that a folder holds."""

from pathlib import Path

from l2l.checkpoint import net_file
from l2l.errors import UserError, listing


def files_at(place: Path) -> dict[str, Path]:
    """Finds the net files at a place, by net id. Raises a UserError if there are none."""
    files = net_file.at(place)
    if not files:
        raise UserError(f"{place} holds no {net_file.SUFFIX} file" if place.exists() else f"{place} does not exist")
    return files


def saved_files(place: Path) -> dict[str, Path]:
    """Finds the files of the one optimizer that was saved at a place, by net id."""
    files = files_at(place)
    saved_with = {net_id: _ids_saved_with(file) for net_id, file in files.items()}
    if place.is_file():
        return files
    optimizers = sorted({tuple(sorted(ids)) for ids in saved_with.values()})
    if len(optimizers) > 1:
        each = [listing(f"{net_id}{net_file.SUFFIX}" for net_id in ids) for ids in optimizers]
        raise UserError(f"{place} holds several optimizers ({'; '.join(each)}); name one file, or move the others out")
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
