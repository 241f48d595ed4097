"""A whole training run in one call, with its progress on screen."""

import signal
import warnings
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from l2l.meta.optimizer import MetaOptimizer
from l2l.report.screen import showing_progress
from l2l.results.rows import Row
from l2l.specs.problem_specs import ProblemSpec
from l2l.training.log import TrainingLog
from l2l.training.run import Run


@dataclass(frozen=True)
class TrainingResult:
    """The result of `l2l.train`.

    Attributes:
        optimizer: The nets, with the weights that did best in an evaluation.
        history: A row for each evaluation from epoch 0 on, as `pandas.DataFrame` takes them.
        path: The folder that holds those nets, the history and the checkpoint. Its subfolder `last` has the last nets.
    """

    optimizer: MetaOptimizer
    history: list[Row] = field(repr=False)
    path: Path


def train(problem: ProblemSpec, *, fresh: bool = False, progress: bool = True, **settings: object) -> TrainingResult:
    """Trains nets on a problem and keeps the best, as `l2l train` does. The same call again resumes.

    Args:
        problem: A problem, a list of them, or anything that `--problem` takes.
        fresh: Whether to start anew. A run that the folder holds is then moved into a subfolder.
        progress: Whether to show it.
        **settings: The command's flags, such as `target`, `recipe`, `num_epochs`, `save_path` and `workers`.

    Returns:
        The best optimizer, the history and their folder.

    Raises:
        UserError: If a setting is wrong, or `save_path` holds another run or one of code that has been edited.
        DivergedError: If training kept diverging.
        KeyboardInterrupt: After Ctrl-C, once the episode has ended and the run is saved.

    Examples:
        >>> result = train("simple", num_epochs=4, evaluation_period=2, progress=False)
        >>> [row["epoch"] for row in result.history]
        [0, 2, 4]
    """
    run = Run({"problem": problem, **settings}, fresh)
    complete(run, progress)
    if run.interruption:
        signal.raise_signal(run.interruption)
    run.trainer.restore_best()
    return TrainingResult(run.trainer.optimizer, run.history, run.folder)


def complete(run: Run, is_shown: bool = True) -> None:
    """Takes a run to its end, or to an interruption."""
    log = TrainingLog(run)
    with showing_progress(is_shown, total=run.trainer.settings.num_epochs) as show, closing(iter(run)) as steps:
        for progress in steps:
            show("Training", run.trainer.epoch)
            if is_shown:
                log.show(progress)
    if is_shown:
        log.show_end()
    elif run.trainer.lack_of_gain:
        warnings.warn(run.trainer.lack_of_gain, stacklevel=3)
