"""The optimizers that an evaluation's settings ask for."""

import os
import reprlib
import warnings
from collections.abc import Mapping
from typing import NamedTuple

from l2l.baselines.base import Baseline
from l2l.baselines.registry import BASELINES, DEFAULTS, Written, labelled, new_baseline
from l2l.checkpoint import pretrained
from l2l.errors import UserError, inside, listing, unknown
from l2l.evaluation.compare import TRACED_BASELINE
from l2l.meta.optimizer import MetaOptimizer
from l2l.meta.optimizer import pretrained as load_pretrained
from l2l.specs.net_specs import OptimizerChoice, given_optimizer, new_optimizer, saved_optimizer
from l2l.specs.settings import LEARNED, EvaluateSettings

Source = MetaOptimizer | str | os.PathLike[str]  # an optimizer, a folder or `pretrained:NAME`
Sources = Source | Mapping[str, Source] | None

UNTRAINED = "untrained"
_NET_SETTINGS = ("nets", "net", "net_options", "net_assignments")


class Selection(NamedTuple):
    """The optimizers that an evaluation will run, by label."""

    learned: dict[str, OptimizerChoice]
    baselines: dict[str, Baseline]


def select(settings: EvaluateSettings, given: dict[str, Source]) -> Selection:
    """Loads and checks the learned optimizers and the baselines that the settings ask for."""
    sources: dict[str, Source | None] = dict(given) or _stand_in(settings)
    with inside("baselines"):
        written = labelled(_default_baselines(sources) if settings.baselines is None else settings.baselines)
    _refuse_shared_labels(sources, written)
    # A pretrained optimizer among the baselines has nothing to tune.
    rivals = {label: name for label, name in written.items() if _pretrained_name(name)}
    labels = _chosen_labels(settings, sources, written)
    rivals |= {label: label for label in labels if label in pretrained.names() and label not in (*sources, *written)}
    if settings.traces and TRACED_BASELINE not in labels:
        labels.append(TRACED_BASELINE)
    _warn_of_unused(settings, labels, sources, has_path=bool(given))

    learned = {label: _learned(sources[label], settings) for label in labels if label in sources}
    for label in labels:
        if label in rivals and label not in learned:
            learned[label] = OptimizerChoice(load_pretrained(str(_pretrained_name(rivals[label]))), None)
    with inside("baselines"):
        baselines = {
            label: new_baseline(label, written.get(label, label), settings.num_steps)
            for label in labels
            if label not in learned
        }
    return Selection(learned, baselines)


def is_untrained(optimizer: MetaOptimizer) -> bool:
    """Whether it has weights, and they are still a random start."""
    return optimizer.is_untrained() and any(optimizer.save().values())


def labelled_sources(settings: EvaluateSettings, optimizers: Sources) -> dict[str, Source]:
    """Collects the learned optimizers that the user gave, by label."""
    if optimizers is None:
        optimizers = {}
    if not isinstance(optimizers, Mapping):
        optimizers = {LEARNED: optimizers}
    sources = {str(label): source for label, source in optimizers.items()}
    for label, source in sources.items():
        if not isinstance(source, MetaOptimizer | str | os.PathLike):
            message = f"should be a MetaOptimizer, a folder or pretrained:NAME; got {reprlib.repr(source)}"
            raise UserError(message, f"optimizers.{label}")
    if not settings.path:
        return sources
    if LEARNED in sources:
        raise UserError(f"would be called {LEARNED}, which another optimizer is; give them labels", "path")
    return {LEARNED: settings.path} | sources


def _stand_in(settings: EvaluateSettings) -> dict[str, Source | None]:
    """Chooses what runs if no optimizer is given: the nets that the settings describe, or else the default one."""
    if not (settings.nets or settings.net or settings.net_options):
        return {pretrained.DEFAULT: pretrained.PREFIX + pretrained.DEFAULT}
    return {UNTRAINED if is_untrained(new_optimizer(settings).optimizer) else LEARNED: None}


def _pretrained_name(written: object) -> str | None:
    name = written.removeprefix(pretrained.PREFIX) if isinstance(written, str) else None
    return name if name in pretrained.names() else None


def _default_baselines(sources: Mapping[str, Source | None]) -> list[str]:
    has_default = pretrained.DEFAULT in (*sources, *map(_pretrained_name, sources.values()))
    return [*DEFAULTS] if has_default else [*DEFAULTS, pretrained.DEFAULT]


def _refuse_shared_labels(sources: Mapping[str, Source | None], baselines: dict[str, Written]) -> None:
    for label, written in baselines.items():
        is_same = _pretrained_name(written) and _pretrained_name(written) == _pretrained_name(sources.get(label))
        if label in (*sources, LEARNED) and not is_same:
            raise UserError(f'"{label}" is the label of a learned optimizer and of a baseline; change one')


def _chosen_labels(
    settings: EvaluateSettings, sources: Mapping[str, Source | None], baselines: dict[str, Written]
) -> list[str]:
    if not settings.optimizer:
        return list(dict.fromkeys([*sources, *baselines]))
    known = list(dict.fromkeys([*sources, *baselines, *BASELINES, *pretrained.names()]))
    names = [name.strip() for name in settings.optimizer.split(",")]
    if len(sources) == 1:  # The original's name for the learned optimizer.
        names = [next(iter(sources)) if name.lower() == LEARNED.lower() else name for name in names]
    return list(dict.fromkeys(_matching(name, known) for name in names))


def _matching(name: str, labels: list[str]) -> str:
    matches = [label for label in labels if label.lower() == name.lower()]
    if not matches:
        raise unknown("optimizer", name, labels, "optimizer")
    return name if name in matches else matches[0]


def _learned(source: Source | None, settings: EvaluateSettings) -> OptimizerChoice:
    if isinstance(source, MetaOptimizer):
        return given_optimizer(source, settings)
    return new_optimizer(settings) if source is None else saved_optimizer(source, settings)


def _warn_of_unused(
    settings: EvaluateSettings, labels: list[str], sources: Mapping[str, Source | None], has_path: bool
) -> None:
    unused = []
    if not any(label in sources for label in labels):
        unused = (["path"] if has_path else []) + [name for name in _NET_SETTINGS if getattr(settings, name)]
    elif all(label in sources for label in labels) and settings.learning_rate is not None:
        unused = ["learning_rate"]
    if unused:
        flags = listing(f"--{name}" for name in unused)
        warnings.warn(f"Only {listing(labels)} will run, which makes no use of {flags}.", stacklevel=1)
