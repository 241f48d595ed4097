"""Runs untuned optimizers and tuned rivals on tasks that are held out. A rerun makes only what curves/ lacks."""

import argparse

import loky
import torch
from runs import TASKS, Plan, Run, run_of
from tasks import BENCHMARK

from l2l._support.cores import limiting_variables

SEEDS = (0, 1, 2)
RATES = [float(f"{digit}e{exponent}") for exponent in range(-7, 2) for digit in (1, 3)]
TUNED = ("AdamW", "Muon")
UNTUNED = ("Schedule-Free", "Prodigy", "Adam", "general")


def best_rate(task: str, optimizer: str) -> float:
    """By the first seed's least validation loss. The rates on both sides of it are worse."""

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


def runs_on(task: str) -> dict[str, list[Run]]:
    """Each optimizer's, one for each seed."""
    torch.set_flush_denormal(True)
    rates = {optimizer: best_rate(task, optimizer) for optimizer in TUNED}
    return {
        optimizer: [run_of(Plan(task, optimizer, TASKS[task].steps, seed, rates.get(optimizer))) for seed in SEEDS]
        for optimizer in TUNED + UNTUNED
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(BENCHMARK))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    with loky.ProcessPoolExecutor(arguments.workers, env=limiting_variables(1)) as workers:
        list(workers.map(runs_on, arguments.only))


if __name__ == "__main__":
    main()
