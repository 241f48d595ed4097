"""`l2l.evaluate`: turns a user's settings into tasks and optimizers, and compares them."""

from collections.abc import Mapping, Sequence

from l2l._support.readable import Json
from l2l._support.validation import parse
from l2l.baselines.registry import Written, new_baseline
from l2l.checkpoint import pretrained
from l2l.checkpoint.provenance import digest_of
from l2l.errors import inside
from l2l.evaluation import selection
from l2l.evaluation.compare import BaselineRuns, Learned, compare
from l2l.evaluation.selection import Sources
from l2l.evaluation.stored_runs import with_problem
from l2l.report.comparison import Comparison
from l2l.report.screen import showing_progress
from l2l.report.text import problem_name
from l2l.specs.problem_specs import ProblemSpec, task_family
from l2l.specs.seeding import drawing_nets, seeded_frameworks
from l2l.specs.settings import TUNING_EPOCHS, EvaluateSettings, for_framework, train_settings
from l2l.training.plan import evaluation_plan, run_tasks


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
            none, `general-3` runs.
        baselines: A list of names, or a mapping from labels to names or functions. By default they are SGD, Nesterov,
            RMSprop, Adam, Adam+decay, AdamW, Muon and `general-3`. There are also AdamW+average, ScheduleFree, Prodigy
            and the other pretrained optimizers. A function makes an optimizer of the problem's framework: PyTorch's
            from the parameters and a rate, and Keras's from a rate.
        progress: Whether to show it, in a terminal or a notebook.
        **settings: The command's flags, such as `target`, `num_steps` and `num_epochs`. With `traces=True`, it also
            records what each step does to each variable, and what the nets have learned.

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
    sources = selection.labelled_sources(checked, optimizers)
    checked = with_problem(checked, sources.values())
    with seeded_frameworks(checked.seed), showing_progress(is_wanted=progress) as show:
        with inside("problem"):
            tasks, split, _ = task_family(checked.problem, checked)
        with drawing_nets(checked.seed, tasks[0].framework):
            chosen, rivals = selection.select(checked, sources)
        learned = {
            label: Learned(
                optimizer=optimizer.inner_optimizer(tasks, assignments),
                weights=optimizer.trained_weights().get(),
                digests={net_id: digest_of(weights) for net_id, weights in optimizer.save().items()},
                backend="auto" if label in pretrained.names() else checked.backend,
                is_untrained=selection.is_untrained(optimizer),
            )
            for label, (optimizer, assignments) in chosen.items()
        }
        return compare(tasks, learned, rivals, checked, _title(checked, split), show)


def baseline_loss(name: str, config: Mapping[str, Json]) -> float:
    """Computes the evaluation loss that a tuned baseline would have in the training run of `config`."""
    settings = train_settings(config)
    baseline = new_baseline(name, name, settings.num_steps)
    with seeded_frameworks(settings.seed):
        family = run_tasks(settings).evaluation
        tasks = family.tasks
        settings = for_framework(settings, family.framework)
        plan = evaluation_plan(settings, family)
        runs = BaselineRuns(baseline, tasks, settings)
        return plan.rank(runs.prepared(runs.tune(TUNING_EPOCHS, rank=plan.rank)).score(plan.episodes)).as_loss


def _title(settings: EvaluateSettings, split: str | None) -> str:
    data = f", {split} split" if split else ""
    return f"{problem_name(settings.problem)}{data}: {settings.num_epochs} episodes of {settings.num_steps} steps"
