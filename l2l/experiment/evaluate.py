"""Compares a learned optimizer with tuned baselines, on the same episodes."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from l2l._support.fingerprints import readable
from l2l._support.seeds import derive_seed
from l2l.errors import inside, unknown
from l2l.experiment.baselines import BASELINES, tune
from l2l.experiment.net_specs import new_optimizer, saved_optimizer
from l2l.experiment.problem_specs import bound
from l2l.experiment.scores import Score, score
from l2l.experiment.settings import EvaluateSettings
from l2l.meta.binding.binding import Binding
from l2l.meta.optimizer import MetaOptimizer

LEARNED = "L2L"
_NAMES = {name.lower(): name for name in (LEARNED, *BASELINES)}


class Comparison(NamedTuple):
    optimizers: dict[str, dict[str, Any]]  # JSON values
    split: str | None
    backend: str | None


def compare(settings: EvaluateSettings, progress: Callable[[str], Any] = lambda activity: None) -> Comparison:
    names, entries, backend = _chosen(settings), {}, None
    tf.random.set_seed(settings.seed)
    if LEARNED in names:
        optimizer, assignments = saved_optimizer(settings.path, settings) if settings.path else new_optimizer(settings)
    with inside("problem"):
        bindings, split = bound(settings.problem, settings)
    if LEARNED in names:
        if not settings.path and not settings.nets:
            warnings.warn("There is no --path, so L2L is an untrained net.", stacklevel=1)
        seed = derive_seed(settings.seed, "evaluate")
        unrolling = optimizer.meta_loss(bindings, settings.num_steps, assignments, seed=seed, backend=settings.backend)
        entries[LEARNED] = _entry(score(unrolling, settings.num_epochs, True, lambda: progress(f"Running {LEARNED}")))
        backend = unrolling.backend
    entries |= {name: _baseline(name, bindings, settings, progress) for name in names if name != LEARNED}
    return Comparison(entries, split, backend)


def _chosen(settings: EvaluateSettings) -> list[str]:
    if not settings.optimizer:
        return [name for name in _NAMES.values() if name != LEARNED or settings.path or settings.nets]
    asked = [name.strip() for name in settings.optimizer.split(",")]
    for name in asked:
        if name.lower() not in _NAMES:
            raise unknown("optimizer", name, _NAMES.values(), "optimizer")
    return list(dict.fromkeys(_NAMES[name.lower()] for name in asked))


def _baseline(
    name: str, bindings: list[Binding], settings: EvaluateSettings, progress: Callable[[str], Any]
) -> dict[str, Any]:
    optimizer = MetaOptimizer(net={"net": BASELINES[name], "net_options": {"steps": settings.num_steps}})
    net: Any = optimizer.nets["net"]

    def run(purpose: str) -> Any:
        return optimizer.meta_loss(bindings, settings.num_steps, seed=derive_seed(settings.seed, purpose))

    def use(rate: float, hold: float) -> None:
        net.rate.assign(rate)
        net.hold.assign(hold)

    def badness(rate: float, hold: float) -> Any:
        use(rate, hold)
        episodes = max(settings.tuning_epochs, len(bindings))
        return score(tuning, episodes, tick=lambda: progress(f"Tuning {name}")).badness()

    rate, hold = settings.learning_rate, net.holds[0]
    if rate is None:
        tuning = run("tuning")
        rate, hold = tune(badness, net.holds)
    use(rate, hold)
    entry = _entry(score(run("evaluate"), settings.num_epochs, True, lambda: progress(f"Running {name}")))
    return entry | {"learning_rate": rate} | ({"decay_from": round(hold * settings.num_steps)} if hold < 1 else {})


def _entry(found: Score) -> dict[str, Any]:
    estimates = {"final_loss": found.final_loss, "summed_loss": found.summed_loss}
    curve = found.curves.mean(axis=0).tolist() if len(found.curves) else [None] * found.curves.shape[1]
    return readable(
        {
            **{name: estimate.mean for name, estimate in estimates.items()},
            "diverged": found.diverged,
            "curve": curve,
            "metrics": {name: estimate.mean for name, estimate in found.metrics.items()},
            "standard_errors": {name: estimate.error for name, estimate in (estimates | found.metrics).items()},
        }
    )
