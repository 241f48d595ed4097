"""`l2l.benchmark`: turns a user's settings into tasks and optimizers, and scores them."""

import reprlib
from collections.abc import Mapping
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from l2l._support.cores import thread_count
from l2l._support.environment import with_variables
from l2l._support.files import owning, set_aside
from l2l._support.importing import import_object
from l2l._support.validation import check, parse
from l2l.baselines.registry import labelled
from l2l.benchmarking import stored
from l2l.benchmarking.candidates import Candidate, Optimizer, candidates_of, named_baseline
from l2l.benchmarking.protocol import Conditions
from l2l.benchmarking.report import BenchmarkResults
from l2l.benchmarking.running import ONE_CORE, Runner
from l2l.benchmarking.worker import BenchmarkService
from l2l.errors import UserError, inside, unknown
from l2l.report.screen import say
from l2l.specs.settings import MAX_WORKERS, BenchmarkSettings
from l2l.tasks.options import Length
from l2l.workers.pool import Pool, new_executor
from problems.data.sources import VARIABLE

if TYPE_CHECKING:
    from problems.suites import Task

_FOLDER = Path("runs/benchmark")


def benchmark(
    optimizers: Optimizer | Mapping[str, Optimizer],
    suite: "str | Mapping[str, Task]" = "quick",
    *,
    fresh: bool = False,
    progress: bool = True,
    **settings: object,
) -> BenchmarkResults:
    """Scores optimizers on a suite of tasks, beside tuned rivals, as `l2l benchmark` does. Call it again to resume.

    The score is the test loss of the weights that a run ends with, as the mean of three runs.

    Args:
        optimizers: One, a list, or a mapping by label. A learned one is a MetaOptimizer, a folder, a pretrained name,
            or a built-in net's name, to run it untrained. A hand-designed one, which is tuned, is a baseline's name or
            a function such as `lambda parameters, rate, weight_decay: ...` that makes a PyTorch optimizer.
        suite: `quick`, `development`, `held-out`, or your own `problems.suites.Task`s by name.
        fresh: Whether to move the folder's results aside and start anew. The rivals' that come with l2l are still used.
        progress: Whether to print a line for each result, with the time left.
        **settings: The command's flags: `tasks`, `rivals`, `learning_rate`, `feedback`, `equal_time`,
            `save_path`, `data_dir`, `workers`, `executor` and `address`.

    Returns:
        The results, which print as tables.

    Raises:
        UserError: If a setting is wrong, or a task's data is missing.
    """
    checked = parse(BenchmarkSettings, {"suite": suite, **settings})
    if not find_spec("torch"):
        raise UserError('the benchmark needs PyTorch; run: pip install ".[benchmark]"')
    title, tasks = _tasks_of(checked)
    conditions = Conditions(checked.feedback, checked.equal_time)
    own = {label: each.under(conditions) for label, each in candidates_of(optimizers, checked.learning_rate).items()}
    with inside("rivals"):
        rivals = {name: named_baseline(name) for name in labelled(checked.rivals or [])}
    candidates = _together(own, rivals)
    folder = (checked.save_path or _FOLDER / title).expanduser()
    variables = {VARIABLE: str(checked.data_dir.expanduser().absolute())} if checked.data_dir else {}

    with owning(folder), with_variables(variables):
        if fresh and (folder / stored.FILE).exists():
            set_aside([folder / stored.FILE], folder)
        runner = Runner(tasks, candidates, stored.Store(folder), say if progress else lambda line: None)
        size = min(checked.workers or MAX_WORKERS, len(tasks) * len(candidates))
        is_local = checked.executor == "local" and not checked.address
        workers = checked.workers or (thread_count() if is_local else None)
        executor = new_executor(checked.executor, workers, checked.address)
        with closing(Pool(executor, BenchmarkService, [ONE_CORE], size)) as pool:
            scores = runner.run(pool)
    return BenchmarkResults(title, scores, list(rivals), {name: task.steps for name, task in tasks.items()})


def _tasks_of(settings: BenchmarkSettings) -> tuple[str, "dict[str, Task]"]:
    """Finds the suite's title, and the tasks that are asked for."""
    from problems.suites import SUITES, Task

    suite = settings.suite
    title = suite if isinstance(suite, str) and suite in SUITES else "custom"
    with inside("suite"):
        if isinstance(suite, str):
            if suite not in SUITES and ":" not in suite:
                raise unknown("suite", suite, SUITES)
            suite = SUITES.get(suite) or import_object(suite)
        if not (isinstance(suite, Mapping) and suite and all(isinstance(task, Task) for task in suite.values())):
            raise UserError(f"should map names to problems.suites.Task(problem, steps); got {reprlib.repr(suite)}")
        tasks = {
            str(name): task._replace(steps=check(Length, task.steps, f"{name}.steps")) for name, task in suite.items()
        }
    names = settings.tasks or list(tasks)
    if isinstance(names, str):
        names = [name.strip() for name in names.split(",")]
    for name in names:
        if name not in tasks:
            raise unknown("task", name, tasks, "tasks")
    return title, {name: tasks[name] for name in names}


def _together(own: dict[str, Candidate], rivals: dict[str, Candidate]) -> dict[str, Candidate]:
    for label in own.keys() & rivals.keys():
        if own[label].digest != rivals[label].digest:
            raise UserError(f'"{label}" is the label of a rival too; give yours another', "optimizers")
    if not own and not rivals:
        raise UserError("there is no optimizer to run")
    return own | rivals
