"""The JSON files in a sweep's folders."""

import json
import warnings
from pathlib import Path

from l2l._support.files import write_atomically
from l2l._support.readable import Json, readable
from l2l._support.shareable import package_versions
from l2l.errors import UserError

Record = dict[str, Json]

VERSION = 1

EXPERIMENT = "experiment.json"
SEARCH = "search.json"
TRIAL = "trial.json"
PARAMS = "params.json"
START = "start.json"
LOG = "trial.log"
NETS = "nets"
LAST_NETS = "last"


def write(path: Path, record: Record) -> None:
    """Writes the file whole, unless it holds the record already."""
    content = (json.dumps(record, indent=2) + "\n").encode()
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)


def read(path: Path) -> Record:
    """Reads a file's record. It is empty if the file is missing, or damaged, which gets a warning."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError):
        warnings.warn(f"{path} is damaged or cut short; running its sweep again writes it anew", stacklevel=1)
        return {}


def write_experiment(folder: Path, name: str, spec: object, metric: str | None, mode: str) -> None:
    """Records what an experiment is, and which packages ran it."""
    record = {
        "format_version": VERSION,
        "name": name,
        "metric": metric,
        "mode": mode,
        "spec": readable(spec),
        "versions": package_versions(),
    }
    write(folder / EXPERIMENT, record)


def read_experiment(folder: Path) -> Record:
    """Reads an experiment's record. A newer format is a UserError."""
    record = read(folder / EXPERIMENT)
    if record.get("format_version", VERSION) > VERSION:
        raise UserError(f"{folder} has format version {record['format_version']}, and this l2l reads up to {VERSION}")
    return record
