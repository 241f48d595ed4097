"""`run: train`: training as a sweep's trial."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from l2l._support.fingerprints import fingerprint
from l2l.errors import inside
from l2l.experiment.net_specs import new_optimizer
from l2l.experiment.problem_specs import Bound, members_of
from l2l.experiment.settings import TrainSettings, train_settings
from l2l.experiment.trainer import Trainer, bind_problems
from l2l.results import records
from l2l.sweep.runner import Context

CHECKPOINT_SECONDS = 5
_last_bound: dict[str, tuple[Bound, Bound]] = {}


def _trainer(settings: TrainSettings, repeat: int = 0) -> Trainer:
    """A worker's trials mostly share a problem, whose data and graphs are then kept."""
    key = fingerprint([settings.problem, settings.evaluation_problem, settings.mode, settings.data_dir, settings.seed])
    if key not in _last_bound:
        _last_bound.clear()
        _last_bound[key] = bind_problems(settings)
    return Trainer(settings, _last_bound[key], repeat)


def train(config: dict[str, Any], trial: Context) -> Iterator[dict[str, Any] | None]:
    settings = train_settings(config)
    last = math.ceil(min(settings.num_epochs, max(1, trial.stop.get("epoch", math.inf))))
    trainer = _trainer(settings.model_copy(update={"num_epochs": last}), trial.repeat)
    folders = [trial.folder / records.NETS]
    if settings.save_path:
        folders.append(Path(settings.save_path).expanduser() / trial.folder.name)
    if trial.state is not None:
        # Another run's best was scored on other episodes.
        trainer.set_state(trial.state | {"best": None, "streak": 0} if trial.is_restored else trial.state)
    print(f"Training from epoch {trainer.epoch} on the {trainer.backend} backend.")

    checkpointed = time.monotonic()
    while True:
        is_last = trainer.epoch >= last or trainer.is_stuck()
        if is_due := trainer.needs_evaluation(is_last):
            row = trainer.evaluate()
            for folder in folders:
                trainer.save_best(folder)
            trial.state = trainer.get_state()
            yield row
        if is_last:
            return trainer.raise_if_diverged()
        if is_due or time.monotonic() > checkpointed + CHECKPOINT_SECONDS:
            trial.state, checkpointed = trainer.get_state(), time.monotonic()
            yield None
        trainer.run_episode()


def _check_config(config: dict[str, Any], state: Any, thorough: bool) -> None:
    settings = train_settings(config)
    if thorough:
        trainer = _trainer(settings)
        if state is not None:
            with inside("restore"):
                trainer.set_state(state)
        return
    new_optimizer(settings)
    for name in ("problem", "evaluation_problem"):
        with inside(name):
            members_of(getattr(settings, name) or "simple", settings.mode)


train.check_config = _check_config  # type: ignore[attr-defined]
