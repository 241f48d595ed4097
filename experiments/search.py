"""What TPE with successive halving saves against the full grid, on a space of the LSTM's options."""

import argparse
from collections.abc import Callable

from l2l import sweep

SEARCH = {"repeat": 20, "search": {"startup_trials": 6, "halving": True, "min_iterations": 3}}
SEEDS = range(3)


def spec(vary: Callable[[list], object]) -> dict[str, object]:
    """Writes the sweep's spec, where `vary` makes a grid or a choice of each option's values."""
    options = {
        "layers": vary([[5], [10, 10]]),
        "scale": vary([0.01, 0.1, 1.0]),
        "preprocess_name": vary(["identity", "tanh"]),
    }
    config = {
        "recipe": "original",
        "problem": {"name": "quadratic", "options": {"batch_size": 32, "distribution": "normal"}},
        "net_options": options,
        "learning_rate": vary([0.001, 0.005, 0.025]),
        "num_steps": 40,
        "num_epochs": 90,
        "evaluation_period": 10,
        "evaluation_epochs": 4,
    }
    return {"run": "train", "config": config}


def show(name: str, results: list[sweep.TrialResult], grid: list[sweep.TrialResult]) -> None:
    best = results[0]
    episodes = sum(result.result.get("epoch", 0) for result in results)
    rank = 1 + [result.config for result in grid].index(best.config)
    print(f"| {name} | {len(results)} | {episodes:,} | {best.score:.3f} | {rank} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1, help="a search with one is the same every time")
    workers = parser.parse_args().workers
    grid = sweep.run({"search-grid": spec(sweep.grid_search)}, workers=workers)
    print("| | trials | episodes trained | best loss | its options' rank in the grid |")
    print("|---|---|---|---|---|")
    show("grid", grid, grid)
    for seed in SEEDS:
        name = f"search-tpe-{seed}"
        show(name, sweep.run({name: spec(sweep.choice) | SEARCH | {"seed": seed}}, workers=workers), grid)


if __name__ == "__main__":
    main()
