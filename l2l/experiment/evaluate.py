"""Compares a learned optimizer with tuned baselines, on the same episodes."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import tensorflow as tf

from l2l._support.readable import Json, readable
from l2l._support.seeds import derive_seed
from l2l.errors import inside, listing, unknown
from l2l.experiment.baselines import BASELINES, Baseline, Tuning, tune
from l2l.experiment.net_specs import OptimizerChoice, new_optimizer, saved_optimizer
from l2l.experiment.problem_specs import bound
from l2l.experiment.scores import Rank, Score, score
from l2l.experiment.settings import EvaluateSettings
from l2l.meta.binding.batches import require_repeatable
from l2l.meta.binding.binding import Binding
from l2l.meta.bound import BoundOptimizer
from l2l.meta.optimizer import MetaOptimizer

Entry = dict[str, Json]  # one optimizer's results
OnEpisode = Callable[[str], object]  # It is told what is going on.

LEARNED = "L2L"
_NAMES = {name.lower(): name for name in (LEARNED, *BASELINES)}
_NET_SETTINGS = ("path", "nets", "net", "net_options", "net_assignments")


class Comparison(NamedTuple):
    """What an evaluation found."""

    optimizers: dict[str, Entry]
    split: str | None  # of the data
    backend: str | None  # that ran the learned optimizer


def compare(settings: EvaluateSettings, on_episode: OnEpisode = lambda activity: None) -> Comparison:
    """Runs each optimizer that the settings choose."""
    names = _chosen(settings)
    tf.random.set_seed(settings.seed)
    learned = _learned_optimizer(settings) if LEARNED in names else None
    baselines = [name for name in names if name != LEARNED]
    with inside("problem"):
        bindings, split = bound(settings.problem, settings)
        if len(names) > 1 or (baselines and settings.learning_rate is None):
            for binding in bindings:
                require_repeatable(binding, "the optimizers and rates that are compared need")
    _warn_of_unused(settings, names)

    entries = {}
    backend = None
    if learned:
        if learned.optimizer.is_untrained() and any(learned.optimizer.save().values()):
            warnings.warn("There is no --path, so L2L is an untrained net.", stacklevel=1)
        seed = derive_seed(settings.seed, "evaluate")
        running = learned.optimizer.meta_loss(
            bindings, settings.num_steps, learned.assignments, seed=seed, backend=settings.backend
        )
        entries[LEARNED] = _entry(running, settings, partial(on_episode, f"Running {LEARNED}"))
        backend = running.backend
    for name in baselines:
        entries[name] = _baseline_entry(name, bindings, settings, on_episode)
    return Comparison(entries, split, backend)


def _chosen(settings: EvaluateSettings) -> list[str]:
    if not settings.optimizer:
        return [LEARNED, *BASELINES] if _given_net_settings(settings) else list(BASELINES)
    asked = [name.strip() for name in settings.optimizer.split(",")]
    for name in asked:
        if name.lower() not in _NAMES:
            raise unknown("optimizer", name, _NAMES.values(), "optimizer")
    return list(dict.fromkeys(_NAMES[name.lower()] for name in asked))


def _given_net_settings(settings: EvaluateSettings) -> list[str]:
    return [name for name in _NET_SETTINGS if getattr(settings, name)]


def _warn_of_unused(settings: EvaluateSettings, names: list[str]) -> None:
    unused = []
    if LEARNED not in names:
        unused = _given_net_settings(settings)
    elif names == [LEARNED] and settings.learning_rate is not None:
        unused = ["learning_rate"]
    if unused:
        flags = listing(f"--{name}" for name in unused)
        warnings.warn(f"Only {listing(names)} will run, which makes no use of {flags}.", stacklevel=1)


def _learned_optimizer(settings: EvaluateSettings) -> OptimizerChoice:
    return saved_optimizer(settings.path, settings) if settings.path else new_optimizer(settings)


def _baseline_entry(name: str, bindings: list[Binding], settings: EvaluateSettings, on_episode: OnEpisode) -> Entry:
    optimizer = MetaOptimizer(net={"net": BASELINES[name], "net_options": {"steps": settings.num_steps}})
    net = cast(Baseline, optimizer.nets["net"])

    def episodes_for(purpose: str) -> BoundOptimizer:
        return optimizer.meta_loss(bindings, settings.num_steps, seed=derive_seed(settings.seed, purpose))

    if settings.learning_rate is None:
        count = max(settings.tuning_epochs, len(bindings))
        tuning = _tuned(net, episodes_for("tuning"), count, partial(on_episode, f"Tuning {name}"))
    else:
        tuning = Tuning(settings.learning_rate, net.holds[0])
    net.use(tuning)
    entry = _entry(episodes_for("evaluate"), settings, partial(on_episode, f"Running {name}"))
    entry["learning_rate"] = tuning.rate
    if tuning.hold < 1:
        entry["decay_from"] = round(tuning.hold * settings.num_steps)
    return entry


def _tuned(net: Baseline, running: BoundOptimizer, episodes: int, on_episode: Callable[[], object]) -> Tuning:
    def rank_of(rate: float, hold: float) -> Rank:
        net.use(Tuning(rate, hold))
        return score(running, episodes, on_episode=on_episode).rank()

    return tune(rank_of, net.holds)


def _entry(running: BoundOptimizer, settings: EvaluateSettings, on_episode: Callable[[], object]) -> Entry:
    found: Score = score(running, settings.num_epochs, with_metrics=True, on_episode=on_episode)
    losses = {"final_loss": found.final_loss, "summed_loss": found.summed_loss}
    entry = {
        **{name: estimate.mean for name, estimate in losses.items()},
        "diverged": found.diverged,
        "curve": found.curves.mean(axis=0).tolist() if len(found.curves) else [None] * settings.num_steps,
        "metrics": {name: estimate.mean for name, estimate in found.metrics.items()},
        "standard_errors": {name: estimate.error for name, estimate in (losses | found.metrics).items()},
    }
    return readable(entry)
