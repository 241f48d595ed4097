"""An experiment's spec, checked, and the trials that it stands for."""

import inspect
import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from l2l._support.validation import Count, Finite, NonNegative, Settings, Whole, parse
from l2l.errors import UserError, inside, unknown
from l2l.space import distributions as space
from l2l.space.variants import Draw, expand
from l2l.sweep.hyper_config import AttributeDict

Text = Annotated[str, pydantic.BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value)]
_ALIASES = {"num_samples": "repeat", "resources_per_trial": "trial_resources"}


class Resources(Settings):
    cpu: NonNegative = 1
    gpu: NonNegative = 0
    extra_cpu: NonNegative = 0
    extra_gpu: NonNegative = 0


class Search(Settings):
    sampler: Literal["tpe", "random"] = "tpe"
    startup_trials: Count = 10
    halving: bool = False
    min_iterations: Count = 1
    reduction_factor: Annotated[Count, pydantic.Field(ge=2)] = 3


class Shared(Settings):
    """The keys that are the same for all of an experiment's trials."""

    repeat: Count = 1
    seed: Whole = 0
    metric: str | None = None
    mode: Literal["min", "max"] = "min"
    local_dir: Text = "runs"
    search: Any = None


class _Own(Settings):
    run: Any
    config: dict[Any, Any] = pydantic.Field(default_factory=dict)
    stop: dict[str, Finite] = pydantic.Field(default_factory=dict)
    trial_resources: Any = pydantic.Field(default_factory=dict)
    checkpoint_freq: Whole = 0
    max_failures: Whole = 3
    restore: Text | None = None
    upload_dir: Text | None = None
    env: Any = None


KEYS = (*_Own.model_fields, *Shared.model_fields, *_ALIASES)


@dataclass
class Trial:
    run: Any
    config: dict[Any, Any]
    experiment_tag: str
    repeat: int
    local_dir: str
    resources: AttributeDict
    stopping_criterion: dict[str, float]
    checkpoint_freq: int
    restore_path: str | None
    upload_dir: str | None
    max_failures: int

    @property
    def trainable_name(self) -> str:
        if isinstance(self.run, list):
            return " ".join(self.run)
        return self.run if isinstance(self.run, str) else getattr(self.run, "__name__", type(self.run).__name__)


def split(spec: Any) -> tuple[Shared, dict[str, Any]]:
    """The shared keys, and the part of the spec to expand."""
    if not isinstance(spec, Mapping):
        raise UserError(f"a spec is a mapping with keys such as run and config; got {type(spec).__name__}")
    for key in spec:
        if key not in KEYS:
            raise unknown("key", key, KEYS, str(key))
        if _ALIASES.get(key) in spec:
            raise UserError(f"is another name for {_ALIASES[key]}; give one of them", key)
    spec = {_ALIASES.get(key, key): value for key, value in spec.items() if value is not None}
    shared = parse(Shared, {key: value for key, value in spec.items() if key in Shared.model_fields}, "key")
    if (run := spec.get("run")) is None:
        raise UserError("is required: train, package.module:function or a command as a list", "run")
    if inspect.isfunction(run) and "spec" not in inspect.signature(run).parameters:
        spec["run"] = space.literal(run)  # A lambda here is the trial itself.
    if run == "train" and isinstance(spec.get("config"), dict):
        spec["config"] = {key: _with_families_whole(value) for key, value in spec["config"].items()}
    return shared, spec


def _with_families_whole(value: Any) -> Any:
    """A family's space is drawn from within a trial, so the sweep leaves it alone."""
    if isinstance(found := space.meaning(value) if isinstance(value, dict) else None, space.Grid):
        return space.grid_search([_with_families_whole(option) for option in found.values])
    return (
        value | {"family": space.literal(value["family"])} if isinstance(value, dict) and "family" in value else value
    )


def generate_trials(spec: Mapping[str, Any], output_path: str = "") -> Iterator[Trial]:
    """Lazily yields a Trial for each repeat and variant."""
    return trials_of(spec, output_path)


def trials_of(spec: Mapping[str, Any], output_path: str, draw: Draw | None = None) -> Iterator[Trial]:
    shared, spec = split(spec)
    folder, numbers = str(Path(shared.local_dir).expanduser() / output_path), itertools.count()
    for repeat in range(shared.repeat):
        for tag, variant in expand(spec, shared.seed, repeat, draw):
            own = parse(_Own, {key: value for key, value in variant.items() if key not in Shared.model_fields}, "key")
            with inside("trial_resources"):
                resources = parse(Resources, own.trial_resources, "resource")
            yield Trial(
                run=_checked_run(own.run),
                config=own.config if own.env is None else own.config | {"env": own.env},
                experiment_tag="_".join(filter(None, [str(next(numbers)), tag])),
                repeat=repeat,
                local_dir=folder,
                resources=AttributeDict(resources.model_dump()),
                stopping_criterion=own.stop,
                checkpoint_freq=own.checkpoint_freq,
                restore_path=own.restore,
                upload_dir=own.upload_dir,
                max_failures=own.max_failures,
            )


def _checked_run(run: Any) -> Any:
    if isinstance(run, list | tuple) and run and all(isinstance(part, str | int | float | Path) for part in run):
        return [str(part) for part in run]
    if isinstance(run, str) or callable(run):
        return run
    raise UserError(f"should be train, package.module:function, a callable or a command as a list; got {run!r}", "run")
