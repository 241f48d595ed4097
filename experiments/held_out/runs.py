"""One optimizer's run on one task, and the files that keep runs, so that each is made once."""

import copy
import json
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import loky
import torch
from torch.optim.swa_utils import update_bn

import l2l
from experiments.held_out import rivals
from problems.suites import DEVELOPMENT, HELD_OUT

TASKS = HELD_OUT | DEVELOPMENT
CURVES = Path(__file__).parent / "curves"
EVALUATION_BATCH_SIZE = 200
STATISTICS_BATCHES = 10
ONE_THREAD = dict.fromkeys(["L2L_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Plan(NamedTuple):
    task: str
    optimizer: str
    steps: int
    seed: int = 0  # It fixes the start, the batches and the dropout.
    rate: Any = None  # for a rival that is tuned


class Run(NamedTuple):
    """One run's losses. A loss that isn't finite is stored as infinity."""

    plan: Plan
    training: list[float]  # the first batch's loss, and then the mean before each check
    validation: list[float]  # at each check
    test: float  # at the check with the least validation loss
    last_test: float
    seconds: float  # of processor time


def workers_for(count: int) -> loky.ProcessPoolExecutor:
    """Starts worker processes of one thread each."""
    return loky.ProcessPoolExecutor(count, initializer=_flush_subnormals, env=ONE_THREAD)


def _flush_subnormals() -> None:
    torch.set_flush_denormal(True)


@cache
def data_of(task: str) -> Any:
    return TASKS[task].data()


def optimizer_for(plan: Plan, model: torch.nn.Module) -> Any:
    match plan.optimizer:
        case "AdamW":
            return rivals.adamw(model, plan.steps, plan.rate)
        case "Muon":
            return rivals.Muon(model, plan.steps, plan.rate)
        case "Schedule-Free":
            return rivals.schedule_free(model, plan.steps)
        case "Prodigy":
            return rivals.prodigy(model, plan.steps)
        case "Adam":
            return torch.optim.Adam(rivals.trained(model))
        case "untrained":
            untrained = l2l.MetaOptimizer(cw={"net": "HorizonMLP"})
            return l2l.TorchOptimizer(model, untrained, steps=plan.steps)
    return l2l.TorchOptimizer(model, plan.optimizer, steps=plan.steps)


class Training:
    def __init__(self, plan: Plan) -> None:
        self.task = TASKS[plan.task]
        self.data = data_of(plan.task)
        torch.manual_seed(plan.seed)
        self.model = self.task.model().train()
        self.optimizer = optimizer_for(plan, self.model)
        self._random = torch.Generator().manual_seed(plan.seed)

    def step(self) -> float:
        """Returns the batch's loss."""
        rows = torch.randint(len(self.data.training.inputs), [self.task.batch_size], generator=self._random)
        loss = self.task.loss(self.model(self.data.training.inputs[rows]), self.data.training.targets[rows])
        self.model.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Schedule-Free is scored at its averaged weights, for which batch normalization needs new statistics."""
        averages = hasattr(self.optimizer, "eval")
        if averages:
            self.optimizer.eval()
            with torch.random.fork_rng():
                update_bn(self.data.training.inputs.split(self.task.batch_size)[:STATISTICS_BATCHES], self.model)
        self.model.eval()
        yield
        self.model.train()
        if averages:
            self.optimizer.train()

    @torch.no_grad()
    def loss_on(self, split: Any) -> float:
        outputs = torch.cat([self.model(inputs) for inputs in split.inputs.split(EVALUATION_BATCH_SIZE)])
        return _rounded(self.task.loss(outputs, split.targets).item())


def run_of(plan: Plan) -> Run:
    """Gives a plan's stored run, which is made if there is none."""
    stored = stored_runs(plan.task)
    if plan in stored:
        return stored[plan]
    run = train(plan)
    with _file_of(plan.task).open("a") as file:
        print(json.dumps(run._asdict() | {"plan": plan._asdict()}), file=file)
    return run


def stored_runs(task: str) -> dict[Plan, Run]:
    lines = _file_of(task).read_text().splitlines() if _file_of(task).exists() else []
    runs = [Run(**row | {"plan": Plan(**row["plan"])}) for row in map(json.loads, lines)]
    return {run.plan: run for run in runs}


def _file_of(task: str) -> Path:
    return CURVES / f"{task}.jsonl"


def train(plan: Plan) -> Run:
    """Makes a run, and stores nothing."""
    started = time.process_time()
    training = Training(plan)
    checks = training.task.checks
    losses = [_rounded(training.step())]
    validation: list[float] = []
    step = 1
    for check in range(1, checks + 1):
        end = max(step + 1, plan.steps * check // checks)
        losses.append(_rounded(statistics.fmean(training.step() for _ in range(step, end))))
        step = end
        with training.evaluating():
            validation.append(training.loss_on(training.data.validation))
            if validation.index(min(validation)) == check - 1:
                best = copy.deepcopy(training.model.state_dict())
    with training.evaluating():
        test = last_test = training.loss_on(training.data.test)
        if validation[-1] > min(validation):
            training.model.load_state_dict(best)
            test = training.loss_on(training.data.test)
    return Run(plan, losses, validation, test, last_test, round(time.process_time() - started, 1))


def _rounded(loss: float) -> float:
    return float(f"{loss:.5g}") if math.isfinite(loss) else math.inf
