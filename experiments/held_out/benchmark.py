"""Runs untuned optimizers and tuned rivals on tasks that are held out. A rerun makes only what curves/ lacks."""

import argparse
import statistics
from pathlib import Path

from experiments.held_out import pace, table
from experiments.held_out.runs import TASKS, Plan, run_of, workers_for
from problems.suites import HELD_OUT

SEEDS = (0, 1, 2)
RATES = [float(f"{digit}e{exponent}") for exponent in range(-7, 2) for digit in (1, 3)]
TUNED = ("AdamW", "Muon")
UNTUNED = ("Schedule-Free", "Prodigy", "Adam", "general")


def best_rate(task: str, optimizer: str) -> float:
    """Finds the rate with the first seed's least validation loss. The rates on both sides of it are worse."""

    def loss_at(rate: float) -> float:
        return min(run_of(Plan(task, optimizer, TASKS[task].steps, rate=rate)).validation)

    rates = set(TASKS[task].first_rates)
    while True:
        best = min(sorted(rates), key=loss_at)
        place = RATES.index(best)
        neighbours = {RATES[place - 1], RATES[place + 1]}
        if neighbours <= rates:
            return best
        rates |= neighbours


def run_rivals(task: str) -> dict[str, float]:
    """Gives each rival's mean test loss on a task."""
    rates = {optimizer: best_rate(task, optimizer) for optimizer in TUNED}
    return {name: mean_test_loss(Plan(task, name, TASKS[task].steps, rate=rates.get(name))) for name in TUNED + UNTUNED}


def run_ours(task: str) -> dict[str, float]:
    """Gives the mean test losses of `general-2` and of its untrained net on a task."""
    plans = {
        "untrained": Plan(task, "untrained", TASKS[task].steps),
        table.OURS: Plan(task, table.OURS, TASKS[task].steps),
        table.IN_EQUAL_TIME: Plan(task, table.OURS, pace.steps_in_equal_time(task)),
    }
    return {label: mean_test_loss(plan) for label, plan in plans.items()}


def mean_test_loss(plan: Plan) -> float:
    return statistics.fmean(run_of(plan._replace(seed=seed)).test for seed in SEEDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=HELD_OUT, default=list(HELD_OUT))
    parser.add_argument(
        "--rivals-only", action="store_true", help="leave out general-2 and its untrained net, and print nothing"
    )
    parser.add_argument("--plot", type=Path, default=Path("benchmark.png"))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    tasks = arguments.only
    with workers_for(arguments.workers) as workers:
        rivals = list(workers.map(run_rivals, tasks))
        if arguments.rivals_only:
            return
        for task in tasks:
            workers.submit(pace.measure, task).result()
        ours = list(workers.map(run_ours, tasks))
    losses = {task: theirs | mine for task, theirs, mine in zip(tasks, rivals, ours, strict=True)}
    table.print_wins(losses)
    table.print_losses(losses, pace.stored_ratios())
    table.plot(losses, arguments.plot)


if __name__ == "__main__":
    main()
