"""The trials that a spec stands for."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from l2l._support.validation import parse
from l2l.errors import UserError, inside
from l2l.space import tags
from l2l.space.trees import Tree
from l2l.space.variants import Draw, Expansion, Variant
from l2l.sweep.hyper_config import AttributeDict
from l2l.sweep.spec import Config, Runnable, split, trial_keys
from l2l.workers.base import Resources


@dataclass
class Trial:
    """One repeat of one variant of a spec.

    Attributes:
        run: `train`, an import path, a function, or a command as a list.
        config: What it is given, with `env` if the spec has one.
        experiment_tag: Its number and the values that vary, as Ray Tune writes them.
        repeat: Which repeat of its variant it is, from 0.
        local_dir: Its experiment's folder.
        resources: `cpu`, `gpu`, `extra_cpu` and `extra_gpu`.
        stopping_criterion: The spec's `stop`.
        checkpoint_freq: How many reports lie between checkpoints.
        restore_path: The spec's `restore`.
        upload_dir: Where its folder is copied when it ends.
        max_failures: How often it is retried after a crash.
        label: As `experiment_tag`, but with `run`, `env` and resources too if they vary.
        seed_index: Which of the spec's `seeds` it is, from 0.
    """

    run: Runnable
    config: Config
    experiment_tag: str
    repeat: int
    local_dir: str
    resources: AttributeDict
    stopping_criterion: dict[str, float]
    checkpoint_freq: int
    restore_path: str | None
    upload_dir: str | None
    max_failures: int
    label: str = field(default="", compare=False)
    seed_index: int = 0

    @property
    def trainable_name(self) -> str:
        """The name of what it runs."""
        if isinstance(self.run, list):
            return " ".join(self.run)
        if isinstance(self.run, str):
            return self.run
        return getattr(self.run, "__name__", type(self.run).__name__)


def generate_trials(spec: Mapping[str, Tree], output_path: str = "") -> Iterator[Trial]:
    """Lazily expands an experiment's spec, without running anything.

    Args:
        spec: A mapping with keys such as `run`, `config` and `repeat`.
        output_path: The experiment's folder within the spec's `local_dir`.

    Yields:
        A trial for each repeat, seed and variant.

    Raises:
        UserError: If the spec has an unknown key or a bad value.

    Examples:
        >>> spec = {"run": "train", "config": {"num_steps": {"grid_search": [10, 20]}}}
        >>> [trial.experiment_tag for trial in generate_trials(spec)]
        ['0_num_steps=10', '1_num_steps=20']
    """
    return trials_of(spec, output_path)


def trials_of(
    written: Mapping[str, Tree], output_path: str, draw: Draw | None = None, is_limited: bool = False
) -> Iterator[Trial]:
    """Lazily expands a spec into trials, with a search's draws and an experiment's limits if they are asked for."""
    shared, spec = split(written)
    folder = Path(shared.local_dir).expanduser() / output_path
    numbers = itertools.count()
    passes = shared.repeat * shared.seeds if is_limited else None
    for repeat in range(shared.repeat):
        expansion = Expansion(shared.seed, repeat, draw, passes, shared.constant_grid_search)
        for seed_index in range(shared.seeds):  # An expansion draws the same each time.
            for variant in expansion.variants(spec):
                yield _trial(variant, next(numbers), repeat, seed_index, folder)


def repetition(repeat: int, seed_index: int) -> tuple[int, ...]:
    """Gives the numbers that tell a variant's trials apart. The first seed's are the same with and without `seeds`."""
    return (repeat, seed_index) if seed_index else (repeat,)


def _trial(variant: Variant, number: int, repeat: int, seed_index: int, folder: Path) -> Trial:
    keys = trial_keys(variant.spec)
    with inside("trial_resources"):
        resources = parse(Resources, keys.trial_resources, "resource")
    return Trial(
        run=_checked_run(keys.run),
        config=keys.config if keys.env is None else keys.config | {"env": keys.env},
        experiment_tag=_numbered(number, tags.tag(variant.values)),
        repeat=repeat,
        local_dir=str(folder),
        resources=AttributeDict(resources.model_dump()),
        stopping_criterion=keys.stop,
        checkpoint_freq=keys.checkpoint_freq,
        restore_path=keys.restore,
        upload_dir=keys.upload_dir,
        max_failures=keys.max_failures,
        label=_numbered(number, tags.label(variant.values)),
        seed_index=seed_index,
    )


def _numbered(number: int, tag: str) -> str:
    return f"{number}_{tag}" if tag else str(number)


def _checked_run(run: object) -> Runnable:
    if isinstance(run, list | tuple) and run and all(isinstance(word, str | int | float | Path) for word in run):
        return [str(word) for word in run]
    if isinstance(run, str) or callable(run):
        return run
    raise UserError(f"should be train, package.module:function, a callable or a command as a list; got {run!r}", "run")
