"""The experiments in a file or a mapping."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from l2l._support import documents
from l2l._support.fingerprints import fingerprint
from l2l._support.validation import parse
from l2l.errors import UserError, inside
from l2l.space import limits, syntax, tags
from l2l.space.trees import Tree
from l2l.space.variants import Draw
from l2l.sweep.spec import KEYS, TRAIN, SearchOptions, Spec, split
from l2l.sweep.trials import Trial, trials_of

Source = Mapping[str, Tree] | str | os.PathLike[str]  # a spec, names with their specs, or a file that holds either

TRAIN_METRIC = "best_evaluation_loss"
_LONGEST_FOLDER_NAME = 200  # bytes


class Experiment:
    """A spec whose shared keys have been checked.

    Args:
        name: What its folder is named after.
        spec: As the user wrote it.
        is_named: Whether the user gave the name, which errors then start with.
    """

    def __init__(self, name: str, spec: Spec, is_named: bool) -> None:
        self.name = name
        self.spec = spec
        self._is_named = is_named
        with self.naming_errors():
            shared, varying = split(spec)
            limits.check_trial_count(shared.repeat * shared.seeds * syntax.least_variants(varying))
            self.metric = shared.metric or (TRAIN_METRIC if spec["run"] == TRAIN else None)
            self.search = self._search_options(shared.search)
        self.seed = shared.seed
        self.mode = shared.mode
        self.max_failed_trials = shared.max_failed_trials
        self.folder = Path(shared.local_dir).expanduser().absolute() / _folder_name(name)

    def naming_errors(self) -> AbstractContextManager[None]:
        """Puts the experiment's name in front of the places of errors."""
        return inside(self.name if self._is_named else "")

    def trials(self, draw: Draw | None = None) -> Iterator[Trial]:
        """Lazily yields the trials, up to the limit."""
        with self.naming_errors():
            for count, trial in enumerate(trials_of(self.spec, self.folder.name, draw, is_limited=True), start=1):
                limits.check_trial_count(count)
                yield trial

    def _search_options(self, written: Tree) -> SearchOptions | None:
        if written is None:
            return None
        with inside("search"):
            options = parse(SearchOptions, {"sampler": written} if isinstance(written, str) else written)
            if not self.metric:
                raise UserError("needs the spec's `metric`")
        return options


def load(source: Source, local_dir: str | os.PathLike[str] | None = None) -> list[Experiment]:
    """Loads the experiments in `source`. A bare spec is named after its file, or else after what it runs."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    specs = documents.read(path) if path else source
    if not isinstance(specs, Mapping) or not specs:
        raise UserError(f"{source if path else 'a sweep'} should hold a spec, or map experiments' names to specs")
    is_named = all(_is_named_spec(key, value) for key, value in specs.items())
    if not is_named:
        specs = {path.stem if path else _name_of_run(specs.get("run")): specs}
    override = {} if local_dir is None else {"local_dir": os.fspath(local_dir)}
    return [Experiment(str(name), {**spec, **override}, is_named) for name, spec in specs.items()]


def _is_named_spec(key: object, value: object) -> bool:
    """Whether a key names an experiment, which may have the name of one of a spec's keys."""
    return isinstance(value, Mapping) and (key not in KEYS or "run" in value)


def _name_of_run(run: object) -> str:
    return tags.safe_name(run if isinstance(run, str) else getattr(run, "__name__", "sweep"))


def _folder_name(name: str) -> str:
    if re.fullmatch(r"\w[\w .,=+-]*", name) and len(name.encode()) <= _LONGEST_FOLDER_NAME:
        return name
    return f"{tags.safe_name(name)}_{fingerprint(name)[:8]}"
