"""`run: train`: training as a sweep's trial."""

from collections.abc import Iterator

from l2l._support.fingerprints import fingerprint
from l2l._support.memory import explaining_lack_of_memory
from l2l._support.readable import readable
from l2l._support.seeds import seeded_globals
from l2l.checkpoint.state import StateTree
from l2l.errors import inside
from l2l.nets.plain import making_plain_nets
from l2l.results import records
from l2l.results.folder import TRAINING_FILES, RunFolder
from l2l.specs.net_specs import new_optimizer
from l2l.specs.problem_specs import factories_of
from l2l.specs.seeding import seeded_frameworks
from l2l.specs.settings import TrainSettings, train_settings
from l2l.sweep.runner import TrialContext
from l2l.sweep.spec import Config
from l2l.sweep.trials import repetition
from l2l.training.plan import RunTasks, run_tasks
from l2l.training.task_history import TIME_SHARE, write_members
from l2l.training.trainer import Trainer

_PROBLEM_SETTINGS = ("problem", "evaluation_problem", "mode", "data_dir", "target", "seed")

# A worker's trials mostly share a problem, whose data and graphs are then kept.
_last_tasks: dict[str, RunTasks] = {}


def train(config: Config, trial: TrialContext) -> Iterator[dict[str, float] | None]:
    """Yields a row at each evaluation, and None to ask for a checkpoint."""
    settings = train_settings(config)
    if "epoch" in trial.stop:
        settings = settings.ending_by(max(1, trial.stop["epoch"]))
    folders = [RunFolder(trial.folder)]
    if settings.save_path:
        folders.append(RunFolder(settings.save_path.expanduser() / trial.folder.name, TRAINING_FILES))

    with explaining_lack_of_memory():
        trainer = _trainer(settings, repetition(trial.repeat, trial.seed_index))
        if trial.state is not None:
            trainer.set_state(trial.state, is_another_runs=trial.is_restored)
        print(f"Training from epoch {trainer.epoch} on the {trainer.setup.backend} backend.")
        with trainer.setup.in_workers():
            yield from _rows(trainer, folders, trial)


def _rows(trainer: Trainer, folders: list[RunFolder], trial: TrialContext) -> Iterator[dict[str, float] | None]:
    write_members(trial.folder, trainer.tasks)
    for progress in trainer.run(folders, should_stop=trial.is_out_of_time):
        for note in progress.notes:
            print(note)
        if progress.evaluation and trainer.epoch == 0:  # It is no row, since `stop` and halving count those.
            start = {name: progress.evaluation[name] for name in ("epoch", "evaluation_loss")}
            records.write(trial.folder / records.START, readable(start))
        if progress.checkpoint is not None:
            trial.state = progress.checkpoint
            if trainer.epoch == trainer.settings.num_epochs and trainer.lack_of_gain:
                print(trainer.lack_of_gain)
            if progress.evaluation:
                yield _with_times_logged(progress.evaluation)
            yield None


def _with_times_logged(row: dict[str, float]) -> dict[str, float]:
    """Moves the tasks' shares of time from a row to the log, so that a trial's rows are the same in every run."""
    shares = {name: share for name, share in row.items() if name.endswith(TIME_SHARE)}
    if shares:
        print(f"epoch {row['epoch']}:", ", ".join(f"{name} {share:.3g}" for name, share in shares.items()))
    return {name: value for name, value in row.items() if name not in shares}


@explaining_lack_of_memory()
def _check_config(config: Config, state: StateTree, thorough: bool) -> None:
    settings = train_settings(config)
    if thorough:
        trainer = _trainer(settings)
        if state is not None:
            with inside("restore"):
                trainer.set_state(state)
        return
    for name in ("problem", "evaluation_problem"):
        if getattr(settings, name) is not None:
            with inside(name), seeded_frameworks(settings.seed), seeded_globals(settings.seed):
                factories_of(getattr(settings, name), settings.mode)
    with making_plain_nets(seed=0):  # The problem's framework isn't known yet.
        new_optimizer(settings)


train.check_config = _check_config  # type: ignore[attr-defined]


def _trainer(settings: TrainSettings, repeat: tuple[int, ...] = (0,)) -> Trainer:
    if settings.has_workers:  # They build the problems afresh, and so must their driver.
        return Trainer(settings, repeat=repeat)
    key = fingerprint([getattr(settings, name) for name in _PROBLEM_SETTINGS])
    if key not in _last_tasks:
        _last_tasks.clear()
        with seeded_frameworks(settings.seed):
            _last_tasks[key] = run_tasks(settings)
    return Trainer(settings, _last_tasks[key], repeat)
