"""Compares weights with tuned AdamW and Muon on the development tasks, from one seed. Only the rivals are stored."""

import argparse
import statistics
from functools import partial

from experiments.held_out.benchmark import TUNED, best_rate
from experiments.held_out.runs import Plan, run_of, train, workers_for
from problems.suites import DEVELOPMENT


def ratios_on(task: str, optimizer: str) -> list[float]:
    """Divides an optimizer's test loss on a task by each tuned rival's."""
    steps = DEVELOPMENT[task].steps
    loss = train(Plan(task, optimizer, steps)).test
    return [loss / run_of(Plan(task, rival, steps, rate=best_rate(task, rival))).test for rival in TUNED]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimizer", help="a pretrained name, a folder of nets, or untrained")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    with workers_for(arguments.workers) as workers:
        found = workers.map(partial(ratios_on, optimizer=arguments.optimizer), DEVELOPMENT)
        rows = dict(zip(DEVELOPMENT, found, strict=True))
    rows["geometric mean"] = list(map(statistics.geometric_mean, zip(*rows.values(), strict=True)))
    print(f"{'over':22}", *(f"{rival:>6}" for rival in TUNED))
    for task, ratios in rows.items():
        print(f"{task:22}", *(f"{ratio:6.3f}" for ratio in ratios))


if __name__ == "__main__":
    main()
