"""Seeds for what a run draws before its first episode: its problems' data, and its nets' start weights."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from types import ModuleType

import wrapt

from l2l._support.seeds import globals_restorer, seeded_globals
from l2l.nets.plain import making_plain_nets
from l2l.specs.settings import TrainSettings
from l2l.tasks.base import TENSORFLOW

_FRAMEWORKS = ("tensorflow", "torch")
_TORCH_SEED_LIMIT = 2**64


class _ImportWatcher:
    """Undoes a framework's draws from NumPy as it loads, so that no data depends on whether it was loaded before."""

    def __init__(self) -> None:
        self._restorers: dict[str, Callable[[], None]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Is called before each import, and finds nothing."""
        if name in _FRAMEWORKS:
            self._restorers[name] = globals_restorer()

    def undo_draws(self, name: str) -> None:
        if name in self._restorers:
            self._restorers.pop(name)()


@contextmanager
def seeded_frameworks(seed: int) -> Iterator[None]:
    """Seeds TensorFlow and PyTorch within, also if they are first imported there.

    The caller's later draws follow the caller's own seed, or none.
    """
    watcher = _ImportWatcher()

    def seed_now(module: ModuleType) -> None:
        if watcher in sys.meta_path:
            watcher.undo_draws(module.__name__)
            seeded = _seeded_torch if module.__name__ == "torch" else _seeded_tensorflow
            stack.enter_context(seeded(module, seed))

    with ExitStack() as stack:
        sys.meta_path.insert(0, watcher)
        stack.callback(sys.meta_path.remove, watcher)
        for name in _FRAMEWORKS:
            wrapt.register_post_import_hook(seed_now, name)
        yield


@contextmanager
def drawing_nets(seed: int, framework: str) -> Iterator[None]:
    """Has the start weights of the nets that are built within drawn from `seed`, for problems of this framework."""
    with seeded_globals(seed), seeded_frameworks(seed) if framework == TENSORFLOW else making_plain_nets(seed):
        yield


def drawing_problems(
    settings: TrainSettings, run_seed: int, build_nets: Callable[[], object]
) -> AbstractContextManager[None]:
    """Seeds the frameworks for building a training's problems."""
    return (
        _as_in_version_1(run_seed, build_nets) if settings.defaults_version == 1 else seeded_frameworks(settings.seed)
    )


@contextmanager
def _as_in_version_1(run_seed: int, build_nets: Callable[[], object]) -> Iterator[None]:
    """Version 1 drew the nets and then the problems from one stream, so a stored run must do so to get its data."""
    import_module("tensorflow")
    with seeded_frameworks(run_seed):
        with seeded_globals(run_seed):
            build_nets()
        yield


@contextmanager
def _seeded_tensorflow(tf: ModuleType, seed: int) -> Iterator[None]:
    from l2l._tensorflow.private import global_seed

    is_seeded = global_seed() is not None
    later_seed = int(tf.random.uniform([], maxval=tf.int32.max, dtype=tf.int32)) if is_seeded else None
    tf.random.set_seed(seed)
    try:
        yield
    finally:
        tf.random.set_seed(later_seed)


@contextmanager
def _seeded_torch(torch: ModuleType, seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % _TORCH_SEED_LIMIT)
        yield
