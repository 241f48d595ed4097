"""The user's code behind a sweep's trials, so that results from before an edit aren't taken for the new code's."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from l2l._support.importing import import_object
from l2l._support.seeds import seed_frameworks, seed_globals
from l2l._support.user_code import Digests, code_digests, file_digests, users_file
from l2l.sweep.spec import TRAIN, Config
from l2l.sweep.trials import Trial
from l2l.workers.base import Resources, WorkerDiedError
from l2l.workers.local import LocalExecutor
from l2l.workers.processes import ending_forks

_IMPORT_PATH = re.compile(r"(\w+)[\w.]*:[\w.]+")
_TRAINING_INPUTS = (".l2l", ".npz", ".csv")
_SCRIPTS = (".py", ".sh")


class NamedCode(NamedTuple):
    """The code that is given by its name, and not as an object."""

    import_paths: list[str]  # into the user's modules
    files: list[str]


def named_code(config: Config) -> NamedCode:
    """Finds the import paths and files in a training's settings: problems, nets, start weights and data."""
    texts = [os.fspath(leaf) for leaf in _leaves(config) if isinstance(leaf, str | os.PathLike)]
    files = [text for text in texts if text.lower().endswith(_TRAINING_INPUTS)]
    return NamedCode(list(filter(_is_users_path, texts)), files)


class TrialCode:
    """Digests the code of trials. It looks at each object, import path and file once."""

    def __init__(self) -> None:
        self._of_objects: dict[int, tuple[object, Digests]] = {}  # It holds each, so that no other gets its id.
        self._of_names: dict[str, Digests] = {}

    def of(self, trial: Trial) -> Digests:
        """Digests what a trial runs, and all code in its config."""
        named = _named_in(trial)
        self._import([path for path in named.import_paths if path not in self._of_names])
        self._of_names |= {file: file_digests([file]) for file in named.files if file not in self._of_names}
        digests: Digests = {}
        for name in (*named.import_paths, *named.files):
            digests |= self._of_names[name]
        for leaf in _leaves([trial.run, trial.config]):
            if not isinstance(leaf, str | int | float | None):
                if id(leaf) not in self._of_objects:
                    self._of_objects[id(leaf)] = leaf, code_digests(leaf)
                digests |= self._of_objects[id(leaf)][1]
        return digests

    def _import(self, paths: list[str]) -> None:
        """Digests import paths in another process.

        This one may hold an older copy of a module, and loads no framework.
        """
        self._of_names |= {path: {} for path in paths}
        if paths:
            with closing(LocalExecutor(workers=1).new_worker(_Importer)) as worker, suppress(WorkerDiedError):
                worker.prepare(Resources())
                for path in paths:
                    self._of_names[path] = worker.call(_Importer.digests, path)


class _Importer:
    def digests(self, path: str) -> Digests:
        """Digests the code at an import path.

        It gives nothing if the import fails, which the trial's check will report.
        """
        seed_globals(0)  # The module may draw its data.
        seed_frameworks(0)
        with suppress(Exception, SystemExit), ending_forks():
            return code_digests(import_object(path))
        return {}


def _named_in(trial: Trial) -> NamedCode:
    if trial.run == TRAIN:
        return named_code(trial.config)
    if isinstance(trial.run, list):
        return NamedCode([], [word for word in trial.run if word.endswith(_SCRIPTS)])
    return NamedCode([trial.run] if isinstance(trial.run, str) and _is_users_path(trial.run) else [], [])


def _is_users_path(text: str) -> bool:
    match = _IMPORT_PATH.fullmatch(text)
    return bool(match and users_file(match[1]))


def _leaves(tree: object) -> Iterator[object]:
    if isinstance(tree, Mapping | list | tuple):
        for child in tree.values() if isinstance(tree, Mapping) else tree:
            yield from _leaves(child)
    else:
        yield tree
