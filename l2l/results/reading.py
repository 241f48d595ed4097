"""Reads a sweep's folders back."""

import warnings
from pathlib import Path

from l2l.checkpoint import net_file, state
from l2l.errors import DamagedError, UserError, listing
from l2l.results import records
from l2l.results.folder import RunFolder
from l2l.results.rows import Row, mended
from l2l.results.trials import DIVERGED, RUNNING, TrialResult, ranked

_EXPERIMENT_FIELDS = {"name", "metric", "mode"}
_RESULT_FIELDS = ("tag", "run", "config", "repeat", "group", "state", "cause")


def experiment_folders(folder: Path) -> list[Path]:
    """Finds the experiments at a place: the folder itself if it is one's, and otherwise those within it."""
    candidates = [folder]
    if not (folder / records.EXPERIMENT).is_file():
        candidates = sorted(path.parent for path in folder.glob(f"*/{records.EXPERIMENT}"))
    return [candidate for candidate in candidates if records.read_experiment(candidate).keys() >= _EXPERIMENT_FIELDS]


def read_results(folder: Path) -> list[TrialResult]:
    """Reads all of an experiment's trials so far, ranked. A damaged file gets a warning."""
    experiment = records.read_experiment(folder)
    results = []
    for path in sorted(folder.glob(f"*/{records.TRIAL}")):
        record = records.read(path)
        if record.keys() >= {*_RESULT_FIELDS, "rows", "last_row"}:
            result = TrialResult(
                experiment=experiment["name"],
                metric=experiment["metric"],
                mode=experiment["mode"],
                folder=path.parent,
                rows=_recorded_rows(path.parent, record),
                **{name: record[name] for name in _RESULT_FIELDS},
            )
            results.append(result)
            records.read(path.parent / records.PARAMS)  # for its warning
            warn_of_damaged_checkpoint(path.parent)
    return ranked(results)


def warn_of_damaged_checkpoint(folder: Path) -> None:
    """Warns if a trial's checkpoint is damaged. Its results don't depend on that, though going on would."""
    try:
        if (folder / state.FILE).exists():
            state.check(folder / state.FILE)
    except DamagedError as error:
        warnings.warn(f"{error}; its trial can't go on from it", stacklevel=1)


def holds_nets(folder: Path) -> bool:
    """Whether a folder is one of nets, of a trial or of a sweep."""
    return bool(net_file.in_folder(folder) or (folder / records.NETS).is_dir() or experiment_folders(folder))


def nets_within(place: Path) -> Path:
    """Finds the nets of a trial's folder, or the best of a sweep's. Any other place stands for itself."""
    if (place / records.NETS).is_dir() and not net_file.in_folder(place):
        return place / records.NETS
    experiments = experiment_folders(place) if place.is_dir() else []
    if not experiments:
        return place
    if len(experiments) > 1:
        raise UserError(f"{place} holds several sweeps; name one of: {listing(experiments)}")
    results = read_results(experiments[0])
    unstable = {result.group for result in results if result.state == DIVERGED}
    for result in sorted(results, key=lambda result: result.group in unstable):
        if net_file.in_folder(result.folder / records.NETS):
            return result.folder / records.NETS
    raise UserError(f"no trial in {place} has saved nets yet")


def _recorded_rows(folder: Path, record: records.Record) -> list[Row]:
    rows = RunFolder(folder).read_rows()
    if record["state"] == RUNNING:
        return rows
    whole = mended(rows, record["rows"], record["last_row"])
    if whole is not None:
        return whole
    warnings.warn(
        f"{RunFolder(folder).lines} is damaged or cut short: it has {len(rows)} of its {record['rows']} rows. "
        f"The last comes from {records.TRIAL}",
        stacklevel=1,
    )
    return [*rows, record["last_row"]]
