"""Compares learned optimizers with tuned baselines, on the same episodes."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import tensorflow as tf

from l2l._support.readable import Json, readable
from l2l._support.seeds import derive_seed
from l2l._support.validation import parse
from l2l._tensorflow.randomness import keeping_global_seed
from l2l.checkpoint import pretrained
from l2l.errors import inside
from l2l.experiment.evaluation import contestants, entries
from l2l.experiment.evaluation.baselines.base import Baseline, Tuning
from l2l.experiment.evaluation.baselines.names import Written, new_baseline
from l2l.experiment.evaluation.baselines.tuning import tune
from l2l.experiment.evaluation.contestants import TRACED_BASELINE, Sources
from l2l.experiment.evaluation.entries import Entry
from l2l.experiment.evaluation.stored_runs import with_problem
from l2l.experiment.problem_specs import ProblemSpec, bound
from l2l.experiment.scores import Rank, Score, score
from l2l.experiment.settings import TUNING_EPOCHS, EvaluateSettings, ProblemSettings, train_settings
from l2l.experiment.training.plan import bind_problems, evaluation_plan
from l2l.meta.assembly import Assembly, wire
from l2l.meta.binding.batches import require_repeatable
from l2l.meta.binding.binding import Binding
from l2l.meta.bound import BoundOptimizer
from l2l.meta.options import UnrollOptions
from l2l.nets.assignments import assign
from l2l.nets.base import Net
from l2l.report.comparison import Comparison
from l2l.report.screen import Show, showing_progress
from l2l.report.text import problem_name

_ONLY_NET = "net"
_DEFAULT_OPTIONS = parse(UnrollOptions, {})


class _Finding(NamedTuple):
    """What one optimizer's episodes gave."""

    score: Score
    entry: Entry


def evaluate(
    problem: ProblemSpec,
    optimizers: Sources = None,
    baselines: Sequence[str] | Mapping[str, Written] | None = None,
    *,
    progress: bool = True,
    **settings: object,
) -> Comparison:
    """Tunes baselines, and runs them and learned optimizers on the same episodes, as `l2l evaluate` does.

    Args:
        problem: A problem, a list of them, or anything that `--problem` takes. None stands for the built-in problem
            that the optimizer's run was trained on.
        optimizers: Maps labels to MetaOptimizers, folders or pretrained names. One by itself is called `L2L`. With
            none, `general-2` runs.
        baselines: A list of names; or it maps labels to a name, or to a function from a rate to a Keras optimizer
            or a net. By default they are SGD, Nesterov, RMSprop, Adam, Adam+decay, AdamW, Muon and `general-2`.
            There are also ScheduleFree, Prodigy and the other pretrained optimizers.
        progress: Whether to show it, in a terminal or a notebook.
        **settings: The command's flags, such as `target`, `num_steps` and `num_epochs`. With `traces=True`, it also
            records what each step does to each variable.

    Returns:
        The comparison, which prints as a table.

    Raises:
        UserError: If a setting is wrong, or the problem's batches don't follow the seed.

    Examples:
        >>> comparison = evaluate("simple", baselines=["SGD"], learning_rate=0.25, num_steps=3, num_epochs=1)
        >>> comparison.to_dict()["optimizers"]["SGD"]["curve"]
        [1.0, 0.25, 0.0625]
    """
    checked = parse(EvaluateSettings, {"problem": problem, "baselines": baselines, **settings})
    with keeping_global_seed(), showing_progress(is_wanted=progress) as show:
        return _compare(checked, optimizers, show)


def baseline_loss(name: str, config: Mapping[str, Json]) -> float:
    """The evaluation loss that a tuned baseline would have in the training run of `config`."""
    settings = train_settings(config)
    baseline = new_baseline(name, name, settings.num_steps)
    tf.random.set_seed(settings.seed)
    bindings = bind_problems(settings).evaluation.bindings
    plan = evaluation_plan(settings, bindings)
    runs = _BaselineRuns(baseline, bindings, settings)
    tuning = runs.tune(TUNING_EPOCHS, on_episode=lambda: None, rank=plan.rank)
    return plan.rank(score(runs.running(tuning, plan.seed), plan.episodes)).as_loss


def _compare(settings: EvaluateSettings, optimizers: Sources, show: Show) -> Comparison:
    sources = contestants.labelled_sources(settings, optimizers)
    settings = with_problem(settings, sources.values())
    tf.random.set_seed(settings.seed)
    learned, baselines = contestants.choose(settings, sources)
    with inside("problem"):
        problems = bound(settings.problem, settings)
        bindings, split, _ = problems
        settings = settings.model_copy(update={"target": problems.target})
        if len(learned) + len(baselines) > 1 or (baselines and settings.learning_rate is None):
            for binding in bindings:
                require_repeatable(binding, "the optimizers and rates that are compared need")

    seed = derive_seed(settings.seed, "evaluate")
    findings = {}
    notes = [_description(settings, split)]
    for label, (optimizer, assignments) in learned.items():
        backend = "auto" if label in pretrained.names() else settings.backend
        optimizer.check_assignments(bindings, assignments)
        running = optimizer.meta_loss(bindings, settings.num_steps, assignments, seed=seed, backend=backend)
        findings[label] = _run(running, settings, settings.traces, partial(show, f"Running {label}"))
        if contestants.is_untrained(optimizer):
            findings[label].entry["untrained"] = True
        notes.append(f"{label} on the {running.backend} backend")
    for label, baseline in baselines.items():
        runs = _BaselineRuns(baseline, bindings, settings)
        if settings.learning_rate is None:
            tuning = runs.tune(settings.tuning_epochs, partial(show, f"Tuning {label}"))
        else:
            tuning = Tuning(settings.learning_rate, baseline.options[0])
        is_traced = settings.traces and label == TRACED_BASELINE
        findings[label] = _run(runs.running(tuning, seed), settings, is_traced, partial(show, f"Running {label}"))
        findings[label].entry.update(baseline.describe(tuning))

    if baselines:
        _compare_with_best(findings, list(baselines))
    return Comparison(
        optimizers={label: readable(finding.entry) for label, finding in findings.items()},
        seconds_per_step={label: _seconds(finding.score) / settings.num_steps for label, finding in findings.items()},
        title=notes[0],
        heading=", ".join(notes),
    )


class _BaselineRuns:
    """One baseline's episodes, at any settings."""

    def __init__(self, baseline: Baseline, bindings: list[Binding], settings: ProblemSettings) -> None:
        self._baseline = baseline
        self._bindings = bindings
        self._settings = settings
        self._bound = lru_cache(maxsize=1)(self._bind)  # A built-in baseline keeps its net, and so its graph.

    def running(self, tuning: Tuning, seed: int) -> BoundOptimizer:
        """It holds these settings until the next call."""
        running = self._bound(self._baseline.tuned(tuning))
        running.reseed(seed)
        return running

    def tune(
        self, episodes: int, on_episode: Callable[[], object], rank: Callable[[Score], Rank] = Score.rank
    ) -> Tuning:
        """The best settings on episodes that are for this alone, and that cover a family."""
        seed = derive_seed(self._settings.seed, "tuning")
        count = max(episodes, len(self._bindings))

        def rank_of(tuning: Tuning) -> Rank:
            return rank(score(self.running(tuning, seed), count, on_episode=on_episode))

        return tune(rank_of, self._baseline.options)

    def _bind(self, net: Net) -> BoundOptimizer:
        nets = {_ONLY_NET: net}
        assigned = assign({_ONLY_NET: ["*"]}, nets, [binding.model for binding in self._bindings])
        assembly = Assembly(nets, wire(nets, self._bindings, assigned, _DEFAULT_OPTIONS))
        running = BoundOptimizer(assembly, self._bindings, self._settings.num_steps, seed=0)
        running.reset(horizon=self._settings.num_steps)
        return running


def _run(
    running: BoundOptimizer, settings: EvaluateSettings, is_traced: bool, on_episode: Callable[[], object]
) -> _Finding:
    running.reset(0, horizon=settings.num_steps)
    running.update(1)  # so that compiling isn't timed
    found = score(running, settings.num_epochs, with_metrics=True, on_episode=on_episode)
    entry = entries.entry_of(found, settings.validates)
    if entry["metrics"]:
        entry["metric_curves"] = entries.metric_curves(running, settings.num_steps, settings.num_epochs)
    if is_traced:
        running.reset(0)
        entry["traces"] = {name: trace._asdict() for name, trace in running.trace().items()}
    return _Finding(found, entry)


def _compare_with_best(findings: dict[str, _Finding], baselines: list[str]) -> None:
    best = min(baselines, key=lambda label: findings[label].score.rank())
    for finding in findings.values():
        finding.entry["against"] = {"baseline": best} | entries.against(finding.score, findings[best].score)


def _seconds(found: Score) -> float:
    """The median passes over episodes that had a family's member to compile."""
    return statistics.median_low(episode.seconds for episode in found.episodes)


def _description(settings: EvaluateSettings, split: str | None) -> str:
    data = f", {split} split" if split else ""
    return f"{problem_name(settings.problem)}{data}: {settings.num_epochs} episodes of {settings.num_steps} steps"
