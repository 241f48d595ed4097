"""The side of a trial that is in the driver: it takes the trial from wherever it stands to its end."""

import difflib
import warnings
from collections.abc import Callable
from pathlib import Path

import cloudpickle

from l2l._support.seeds import derive_seed
from l2l._support.user_code import Digests
from l2l.checkpoint import state as checkpoints
from l2l.checkpoint.state import StateTree
from l2l.errors import UserError, inside
from l2l.results import uploads
from l2l.results.rows import Row, flat, is_number
from l2l.results.trial_folder import TrialWriter
from l2l.results.trials import FAILED, PRUNED, STOPPED, TrialResult
from l2l.space.placeholders import storable
from l2l.sweep import stopping
from l2l.sweep.experiments import Experiment
from l2l.sweep.identities import Identity
from l2l.sweep.runner import CRASHED, Start, TrialContext, TrialRunner, Update, mirror_of
from l2l.sweep.spec import DEFAULTS_VERSION, TRAIN
from l2l.sweep.stopping import Ending
from l2l.sweep.trials import Trial, repetition
from l2l.workers.base import Resources, Worker, WorkerDiedError

OnChange = Callable[[TrialResult], None]  # It may raise, to leave the trial as an interrupted one.

_REPORTS_TO_WAIT = 10_000
_ALIKE = 0.8  # as difflib scores two names


class Job:
    """One trial and its folder. Making one writes nothing."""

    def __init__(self, experiment: Experiment, trial: Trial, identity: Identity, code: Digests) -> None:
        self.trial = trial
        self.code = code
        self.identity = identity
        self.resources = Resources(**trial.resources)
        self.should_prune: Callable[[Row], bool] = lambda row: False  # A search sets it, and hears of every row.
        self.result = TrialResult(
            experiment=experiment.name,
            tag=trial.label,
            run=trial.trainable_name,
            config=trial.config,
            repeat=trial.repeat,
            group=identity.group,
            folder=identity.folder,
            metric=experiment.metric,
            mode=experiment.mode,
        )
        self._seed = derive_seed(experiment.seed, "trial", *repetition(trial.repeat, trial.seed_index))
        self._writer = TrialWriter(self.result, identity.trial, code, identity.defaults_version)
        may_prune = bool(experiment.search and experiment.search.halving)
        self.is_finished = self._writer.recall_ending() and self._ending_still_holds(may_prune)

    def check(self, worker: Worker[TrialRunner], resources: Resources, thorough: bool) -> None:
        """Raises a UserError if the trial can't run."""
        worker.prepare(resources)
        try:
            fault = worker.call(TrialRunner.check, self._pickled(), self._restored_state(), thorough)
        except WorkerDiedError as error:
            fault = UserError(f"cannot be checked: {error}", "run")
        if fault:
            has_values = "_" in self.trial.label
            which = f" (in trial {self.trial.label})" if has_values else ""
            raise UserError(fault.message + which, fault.place)

    def run(self, worker: Worker[TrialRunner], on_change: OnChange) -> None:
        """Runs what is left of the trial, and uploads its folder."""
        params = storable(self.trial.config)
        if self.is_finished:
            self._writer.mend(params)
            for row in self.result.rows:
                self.should_prune(row)
        else:
            self._writer.begin(params)
            ending = self._run_with_retries(worker, on_change)
            on_change(self.result)
            self._writer.end(*stopping.judged(ending, self.result))
        self._upload()

    def _ending_still_holds(self, may_prune: bool) -> bool:
        """Whether an ended trial stays so.

        A stopped one goes on if its `stop` was raised, or halving was turned off.
        """
        if self.result.state != STOPPED:
            return True
        if self.result.cause == PRUNED:
            return may_prune
        return stopping.has_reached(self.trial.stopping_criterion, self.result.result)

    def _run_with_retries(self, worker: Worker[TrialRunner], on_change: OnChange) -> Ending:
        for retries_left in range(self.trial.max_failures, -1, -1):
            on_change(self.result)
            try:
                ending = self._attempt(worker, on_change)
            except WorkerDiedError as error:
                on_change(self.result)  # It raises if the sweep itself ended the worker.
                ending = Ending(CRASHED, str(error))
                if retries_left:
                    warnings.warn(f"Trial {self.result.tag} runs again, since {error}.", stacklevel=1)
            if ending.state != CRASHED:
                return ending
        return Ending(FAILED, ending.cause)

    def _attempt(self, worker: Worker[TrialRunner], on_change: OnChange) -> Ending:
        state = self._writer.rewind()
        endings = [self._ending_after(row) for row in self.result.rows]
        if endings and endings[-1]:
            return endings[-1]
        self._start(worker, state)
        while True:
            update = worker.call(TrialRunner.advance, self._is_checkpoint_due())
            ending = self._keep(update)
            if update.ending:
                return ending or update.ending
            if update.row is not None and not ending:
                on_change(self.result)
                ending = self._ending_after(self.result.result)
                self._check_stop_if_endless()
            if ending:
                return self._keep(worker.call(TrialRunner.stop)) or ending

    def _start(self, worker: Worker[TrialRunner], state: StateTree) -> None:
        is_restored = state is None and bool(self.trial.restore_path)
        context = TrialContext(
            folder=self.result.folder,
            seed=self._seed,
            repeat=self.trial.repeat,
            stop=self.trial.stopping_criterion,
            state=self._restored_state() if is_restored else state,
            is_restored=is_restored,
            seed_index=self.trial.seed_index,
        )
        seconds = self.result.result.get(stopping.TIME)
        self._mirror = mirror_of(self.result.folder)
        files = None if worker.shares_disk else self._mirror.changes()
        worker.prepare(self.resources)
        worker.call(TrialRunner.start, Start(self._pickled(), context, seconds if is_number(seconds) else 0, files))

    def _check_stop_if_endless(self) -> None:
        """Refuses a key of `stop` that looks misspelt, in a trial that may have no other end."""
        if len(self.result.rows) == _REPORTS_TO_WAIT:
            reported = [*dict.fromkeys(name for row in self.result.rows for name in flat(row))]
            stop = self.trial.stopping_criterion
            stopping.check_keys(
                [key for key in stop if difflib.get_close_matches(key, reported, cutoff=_ALIKE)], reported
            )

    def _is_checkpoint_due(self) -> bool:
        period = self.trial.checkpoint_freq
        return period > 0 and (len(self.result.rows) + 1) % period == 0

    def _keep(self, update: Update) -> Ending | None:
        """Writes an update to the folder. A state that can't be saved ends the trial."""
        self._mirror.apply(update.files)
        if update.row is not None:
            self._writer.add_row(update.row)
        if update.state is not None:
            try:
                self._writer.write_checkpoint(update.state)
            except UserError as error:
                return Ending(FAILED, str(error))
        return None

    def _ending_after(self, row: Row) -> Ending | None:
        return stopping.ending_after(row, self.trial.stopping_criterion, self.should_prune(row))

    def _pickled(self) -> bytes:
        config = self.trial.config
        if self.trial.run == TRAIN and self.identity.defaults_version < DEFAULTS_VERSION:
            config = config | {"defaults_version": self.identity.defaults_version}
        try:
            return cloudpickle.dumps((self.trial.run, config))
        except Exception as error:
            raise UserError(f"the trial can't be sent to a worker: {error}") from None

    def _restored_state(self) -> StateTree:
        if not self.trial.restore_path:
            return None
        path = Path(self.trial.restore_path).expanduser()
        with inside("restore"):
            return checkpoints.read(path / checkpoints.FILE if path.is_dir() else path)["state"]

    def _upload(self) -> None:
        target = self.trial.upload_dir
        if not target or self._writer.uploaded_to == target:
            return
        try:
            uploads.upload(self.result.folder, target)
        except Exception as error:  # None is worth the rest of the sweep.
            self.result.upload_error = f"cannot upload {self.result.folder.name} to {target}: {error}"
            warnings.warn(f"{self.result.upload_error}; the next run tries again", stacklevel=1)
        else:
            self._writer.note_upload(target)
