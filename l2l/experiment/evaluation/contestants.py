"""The optimizers that an evaluation's settings ask for."""

import os
import reprlib
import warnings
from collections.abc import Mapping
from typing import NamedTuple

from l2l.errors import UserError, inside, listing, unknown
from l2l.experiment.evaluation.baselines.base import Baseline
from l2l.experiment.evaluation.baselines.names import BASELINES, DEFAULTS, Written, labelled, new_baseline
from l2l.experiment.net_specs import OptimizerChoice, given_optimizer, new_optimizer, saved_optimizer
from l2l.experiment.settings import LEARNED, EvaluateSettings
from l2l.meta.optimizer import MetaOptimizer

Source = MetaOptimizer | str | os.PathLike[str]  # an optimizer, a folder or `pretrained:NAME`
Sources = Source | Mapping[str, Source] | None

TRACED_BASELINE = "Adam"
_NET_SETTINGS = ("nets", "net", "net_options", "net_assignments")


class Contestants(NamedTuple):
    """Both kinds, by label."""

    learned: dict[str, OptimizerChoice]
    baselines: dict[str, Baseline]


def choose(settings: EvaluateSettings, optimizers: Sources) -> Contestants:
    """Loads and checks them all."""
    sources = _sources(settings, optimizers)
    with inside("baselines"):
        written = labelled(list(DEFAULTS) if settings.baselines is None else settings.baselines)
    labels = _chosen_labels(settings, sources, written)
    if settings.traces and TRACED_BASELINE not in labels:
        labels.append(TRACED_BASELINE)
    _warn_of_unused(settings, labels, sources)

    learned = {label: _learned(label, sources.get(label), settings) for label in labels if _is_learned(label, sources)}
    with inside("baselines"):
        baselines = {
            label: new_baseline(label, written.get(label, label), settings.num_steps)
            for label in labels
            if label not in learned
        }
    return Contestants(learned, baselines)


def _sources(settings: EvaluateSettings, optimizers: Sources) -> dict[str, Source]:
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


def _is_learned(label: str, sources: dict[str, Source]) -> bool:
    return label in sources or label == LEARNED


def _chosen_labels(settings: EvaluateSettings, sources: dict[str, Source], baselines: dict[str, Written]) -> list[str]:
    for label in baselines:
        if _is_learned(label, sources):
            raise UserError(f'"{label}" is the label of a learned optimizer and of a baseline; change one')
    if settings.optimizer:
        known = list(dict.fromkeys([*(sources or [LEARNED]), *baselines, *BASELINES]))
        return list(dict.fromkeys(_matching(name.strip(), known) for name in settings.optimizer.split(",")))
    untrained = [LEARNED] if not sources and _given_net_settings(settings) else []
    labels = [*sources, *untrained, *baselines]
    if not labels:
        raise UserError("there is nothing to run; give an optimizer or a baseline")
    return labels


def _matching(name: str, labels: list[str]) -> str:
    matches = [label for label in labels if label.lower() == name.lower()]
    if not matches:
        raise unknown("optimizer", name, labels, "optimizer")
    return name if name in matches else matches[0]


def _learned(label: str, source: Source | None, settings: EvaluateSettings) -> OptimizerChoice:
    if isinstance(source, MetaOptimizer):
        return given_optimizer(source, settings)
    if source is not None:
        return saved_optimizer(source, settings)
    choice = new_optimizer(settings)
    if choice.optimizer.is_untrained() and any(choice.optimizer.save().values()):
        warnings.warn(f"There is no --path, so {label} is an untrained net.", stacklevel=1)
    return choice


def _given_net_settings(settings: EvaluateSettings) -> list[str]:
    return [name for name in _NET_SETTINGS if getattr(settings, name)]


def _warn_of_unused(settings: EvaluateSettings, labels: list[str], sources: dict[str, Source]) -> None:
    are_learned = [_is_learned(label, sources) for label in labels]
    unused = []
    if not any(are_learned):
        unused = (["path"] if sources else []) + _given_net_settings(settings)
    elif all(are_learned) and settings.learning_rate is not None:
        unused = ["learning_rate"]
    if unused:
        flags = listing(f"--{name}" for name in unused)
        warnings.warn(f"Only {listing(labels)} will run, which makes no use of {flags}.", stacklevel=1)
