"""The one comparison: learned optimizers and tuned baselines on the same episodes, of tasks of any framework."""

import statistics
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from l2l._support.readable import Json, readable
from l2l._support.seeds import derive_seed
from l2l._support.shareable import package_versions, shareable
from l2l._support.validation import parse
from l2l.baselines.base import Baseline, Tuning
from l2l.baselines.tuning import tune
from l2l.errors import inside, unknown
from l2l.evaluation import entries
from l2l.evaluation.learned import what_was_learned
from l2l.evaluation.traces import trace
from l2l.outer.estimators import Backpropagation, Estimator, backend_of, new_estimators
from l2l.outer.scores import EpisodeSet, Rank, Score
from l2l.outer.unrolls import Unroller
from l2l.report.comparison import Comparison
from l2l.report.intervals import paired_differences
from l2l.report.screen import Show
from l2l.specs.settings import EvaluateSettings, ProblemSettings
from l2l.tasks.base import InnerOptimizer, InspectableLoop, NetWeights, Task
from l2l.tasks.options import Backend, UnrollOptions

TRACED_BASELINE = "Adam"
_EXAMPLE_RATE = 0.001


class Learned(NamedTuple):
    """A learned optimizer, ready to run on a comparison's tasks."""

    optimizer: InnerOptimizer
    weights: NetWeights
    backend: Backend = "auto"
    is_untrained: bool = False
    digests: Mapping[str, str] = {}  # of each net's weights, as `l2l inspect` shows them


class _Prepared(NamedTuple):
    """Any optimizer, with an estimator for each task."""

    estimators: list[Estimator]
    weights: NetWeights

    def score(
        self, episodes: EpisodeSet, on_episode: Callable[[], object] = tuple, with_metrics: bool = False
    ) -> Score:
        return episodes.score(Unroller(self.estimators.__getitem__, on_episode), self.weights, with_metrics)


def compare(
    tasks: list[Task],
    learned: Mapping[str, Learned],
    baselines: Mapping[str, Baseline],
    settings: EvaluateSettings,
    title: str,
    show: Show,
) -> Comparison:
    """Tunes the baselines, and then runs them and the learned optimizers on the same fresh episodes."""
    _check(tasks, learned, baselines, settings)
    seed = derive_seed(settings.seed, "evaluate")
    episodes = EpisodeSet(seed, settings.num_epochs, settings.num_steps, len(tasks), settings.checks)
    scores = {}
    found = {}
    notes = [title]

    def run(label: str, prepared: _Prepared, is_traced: bool) -> None:
        scores[label] = _timed_score(prepared, episodes, partial(show, f"Running {label}"))
        found[label] = _entry(tasks, prepared, episodes, scores[label], is_traced)

    for label, (optimizer, weights, backend, is_untrained, digests) in learned.items():
        estimators = new_estimators(tasks, optimizer, parse(UnrollOptions, {"backend": backend}))
        run(label, _Prepared(estimators, weights), settings.traces)
        found[label]["digests"] = digests
        if settings.traces:
            found[label] |= _what_was_learned(tasks, optimizer, weights, episodes)
        found[label] |= {"untrained": True} if is_untrained else {}
        notes.append(f"{label} on the {backend_of(estimators)} backend")
    for label, baseline in baselines.items():
        runs = BaselineRuns(baseline, tasks, settings)
        if settings.learning_rate is None:
            only_the_end = 1 if settings.checks else None
            tuning = runs.tune(settings.tuning_epochs, partial(show, f"Tuning {label}"), checks=only_the_end)
        else:
            tuning = Tuning(settings.learning_rate, baseline.options[0])
        run(label, runs.prepared(tuning), settings.traces and label == TRACED_BASELINE)
        found[label] |= baseline.describe(tuning)

    optimizers = readable(found)
    rival = settings.against or min(baselines, key=lambda label: scores[label].rank(), default=None)
    if rival:
        for label, entry in optimizers.items():
            entry["against"] = {
                "baseline": rival,
                "differences": paired_differences(entry, optimizers[rival]),
                "steps_to_reach": entries.steps_to_reach(scores[label], scores[rival]),
            }
    seconds = {label: _seconds(score) / settings.num_steps for label, score in scores.items()}
    return Comparison(optimizers, seconds, title, ", ".join(notes), _record(settings, tasks, list(baselines)))


class BaselineRuns:
    """Runs one baseline on a family of tasks, at any settings."""

    def __init__(self, baseline: Baseline, tasks: list[Task], settings: ProblemSettings) -> None:
        self._baseline = baseline
        self._tasks = tasks
        self._settings = settings
        self._estimators = lru_cache(maxsize=1)(self._new_estimators)

    def prepared(self, tuning: Tuning) -> _Prepared:
        """Gets the baseline ready to run with these settings."""
        compiled_for = _example_tuning(self._baseline) if self._baseline.has_settings_as_weights else tuning
        return _Prepared(self._estimators(compiled_for), self._baseline.weights(tuning))

    def tune(
        self,
        count: int,
        on_episode: Callable[[], object] = tuple,
        rank: Callable[[Score], Rank] = Score.rank,
        checks: int | None = None,
    ) -> Tuning:
        """Finds the best settings on `count` episodes of their own, or on as many as cover the family."""
        seed = derive_seed(self._settings.seed, "tuning")
        episodes = EpisodeSet(seed, max(count, len(self._tasks)), self._settings.num_steps, len(self._tasks), checks)
        return tune(lambda tuning: rank(self.prepared(tuning).score(episodes, on_episode)), self._baseline.options)

    def _new_estimators(self, tuning: Tuning) -> list[Estimator]:
        options = parse(UnrollOptions, {})
        distinct = dict.fromkeys(self._tasks)
        estimators = {task: Backpropagation(task, self._baseline.optimizer(task, tuning), options) for task in distinct}
        return [estimators[task] for task in self._tasks]


def _check(
    tasks: list[Task], learned: Mapping[str, Learned], baselines: Mapping[str, Baseline], settings: EvaluateSettings
) -> None:
    """Raises the errors that can be found before anything has run."""
    if settings.against is not None and settings.against not in (*learned, *baselines):
        raise unknown("optimizer", settings.against, [*learned, *baselines], "against")
    for label, baseline in baselines.items():
        with inside("baselines"), inside(label):
            baseline.optimizer(tasks[0], _example_tuning(baseline))
    is_paired = len(learned) + len(baselines) > 1 or (baselines and settings.learning_rate is None)
    for task in dict.fromkeys(tasks):
        if is_paired:
            with inside("problem"):
                task.require_repeatable("the optimizers and rates that are compared need")
        task.warn_if_unseeded()


def _record(settings: EvaluateSettings, tasks: list[Task], baselines: list[str]) -> dict[str, Json]:
    """Describes what was compared, for the comparison's JSON."""
    values = {name: value for name, value in settings if name not in ("data_dir", "path", "optimizer")}
    target = "validation" if tasks[0].validates else "training"
    values = shareable(values | {"target": target, "baselines": baselines})
    return {
        "problem": values.pop("problem"),
        "seed": values.pop("seed"),
        "settings": values,
        "versions": package_versions(),
    }


def _example_tuning(baseline: Baseline) -> Tuning:
    return Tuning(_EXAMPLE_RATE, baseline.options[0])


def _timed_score(prepared: _Prepared, episodes: EpisodeSet, on_episode: Callable[[], object]) -> Score:
    first = episodes.requests()[0]
    Unroller(prepared.estimators.__getitem__)(prepared.weights, [first._replace(length=1)])  # Compiling isn't timed.
    return prepared.score(episodes, on_episode, with_metrics=True)


def _entry(
    tasks: list[Task], prepared: _Prepared, episodes: EpisodeSet, score: Score, is_traced: bool
) -> entries.Entry:
    loops = [estimator.loop for estimator in prepared.estimators]
    entry = entries.entry_of(score, tasks[0].validates)
    if episodes.checks:
        entry |= entries.of_checks(score)
    elif entry["metrics"]:
        entry["metric_curves"] = entries.metric_curves(loops, prepared.weights, episodes)
    if is_traced:
        task, key, *_ = episodes.requests()[0]
        with tasks[task].untouched():
            traces = trace(loops[task], prepared.weights, loops[task].start(key, episodes.steps), episodes.steps)
        entry["traces"] = {name: figures._asdict() for name, figures in traces.items()}
    return entry


def _what_was_learned(
    tasks: list[Task], optimizer: InnerOptimizer, weights: NetWeights, episodes: EpisodeSet
) -> entries.Entry:
    """Runs the first episode again, without the fused kernel, which keeps its states to itself."""
    index, key, *_ = episodes.requests()[0]
    loop = tasks[index].inner_loop(optimizer, parse(UnrollOptions, {"backend": "tensorflow"}))
    if not isinstance(loop, InspectableLoop):
        return {}
    with tasks[index].untouched():
        return what_was_learned(loop, weights, key, episodes.steps)


def _seconds(score: Score) -> float:
    """Gives an episode's median time, which passes over the episodes that had a task to compile."""
    return statistics.median_low(episode.seconds for episode in score.episodes)
