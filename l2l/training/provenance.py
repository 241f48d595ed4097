"""A run's record for its nets' files."""

from l2l._support.shareable import package_versions, shareable
from l2l.checkpoint.provenance import Training
from l2l.specs.settings import TrainSettings
from l2l.sweep.spec import WORKER_SETTINGS
from l2l.tasks.base import Task, most_parameters

_RECORDED_APART = ("problem", "seed", "num_steps")
_WITHOUT_EFFECT = ("save_path", "data_dir", "log_period", "defaults_version", *WORKER_SETTINGS)


def training_record(settings: TrainSettings, tasks: list[Task], repeat: tuple[int, ...]) -> Training:
    """Describes a run before its first epoch."""
    recorded = {name: value for name, value in settings if name not in (*_RECORDED_APART, *_WITHOUT_EFFECT)}
    is_first_repeat = repeat == (0,)
    return Training(
        kind="train" if is_first_repeat else "repeat",
        problem=shareable(settings.problem),
        settings=shareable(recorded if is_first_repeat else recorded | {"repeat": repeat}),
        seed=settings.seed,
        horizon=settings.num_steps,
        tasks=len(tasks),
        parameters=most_parameters(tasks),
        epochs=0,
        kept_epoch=0,
        versions=package_versions(),
    )
