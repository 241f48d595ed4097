"""The experiments in a file or a mapping, and the identities of their trials."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from l2l._support import documents
from l2l._support.fingerprints import fingerprint
from l2l._support.validation import parse
from l2l.errors import UserError, inside
from l2l.space import distributions as space
from l2l.space import tags
from l2l.space.variants import Draw
from l2l.sweep.trials import KEYS, Search, Trial, split, trials_of

MAX_TRIALS = 100_000
TRAIN_METRIC = "best_evaluation_loss"


class Planned(NamedTuple):
    trial: Trial
    identity: str
    group: str  # the same for the repeats of a variant


@dataclass
class Experiment:
    name: str
    spec: dict[str, Any]
    is_named: bool

    def __post_init__(self) -> None:
        with self.naming_errors():
            shared, varying = split(self.spec)
            _check_count(shared.repeat * space.least_variants(varying))
            self.seed, self.mode = shared.seed, shared.mode
            self.metric = shared.metric or (TRAIN_METRIC if self.spec["run"] == "train" else None)
            with inside("search"):
                search = {"sampler": shared.search} if isinstance(shared.search, str) else shared.search
                self.search = None if search is None else parse(Search, search)
                if self.search and not self.metric:
                    raise UserError("needs the spec's `metric`")
        is_safe = re.fullmatch(r"\w[\w .,=+-]*", self.name) and len(self.name.encode()) <= 200
        folder_name = self.name if is_safe else f"{tags.safe_name(self.name)}_{fingerprint(self.name)[:8]}"
        self.folder = Path(shared.local_dir).expanduser().absolute() / folder_name

    def naming_errors(self) -> AbstractContextManager[None]:
        return inside(self.name if self.is_named else "")

    def plan(self, draw: Draw | None = None) -> Iterator[Planned]:
        seen: Counter[tuple[str, int]] = Counter()
        with self.naming_errors():
            for number, trial in enumerate(trials_of(self.spec, self.folder.name, draw), start=1):
                _check_count(number)
                variant = fingerprint([trial.trainable_name, trial.config, trial.restore_path])
                seen[variant, trial.repeat] += 1
                yield Planned(
                    trial, fingerprint([variant, trial.repeat, seen[variant, trial.repeat]])[:12], variant[:12]
                )


def _check_count(count: int) -> None:
    if count > MAX_TRIALS:
        amount = f"{count:,}" if count < 10**18 else "10¹⁸"
        raise UserError(f"there would be at least {amount} trials; the limit is {MAX_TRIALS:,}")


def load(source: Any, local_dir: str | os.PathLike[str] | None = None) -> list[Experiment]:
    """A bare spec is named after its file, or else after what it runs."""
    specs, name = source, None
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        specs, name = documents.read(path), path.stem
    if not isinstance(specs, Mapping) or not specs:
        raise UserError(f"{source if name else 'a sweep'} should hold a spec, or map experiments' names to specs")
    is_named = all(isinstance(spec, Mapping) and (key not in KEYS or "run" in spec) for key, spec in specs.items())
    if not is_named:
        run = specs.get("run")
        specs = {name or tags.safe_name(run if isinstance(run, str) else getattr(run, "__name__", "sweep")): specs}
    override = {} if local_dir is None else {"local_dir": os.fspath(local_dir)}
    return [Experiment(str(key), {**spec, **override}, is_named) for key, spec in specs.items()]
