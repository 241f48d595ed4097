"""What TPE with successive halving saves against the full grid, on a space of the LSTM's options."""

import argparse
from typing import Any

from l2l import sweep


def spec(vary: Any) -> dict[str, Any]:
    options = {
        "layers": vary([[5], [10, 10]]),
        "scale": vary([0.01, 0.1, 1.0]),
        "preprocess_name": vary(["identity", "tanh"]),
    }
    config = {
        "problem": {"name": "quadratic", "options": {"batch_size": 32, "distribution": "normal"}},
        "net_options": options,
        "learning_rate": vary([0.001, 0.005, 0.025]),
        "num_steps": 40,
        "num_epochs": 90,
        "evaluation_period": 10,
        "evaluation_epochs": 4,
    }
    return {"run": "train", "config": config}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1, help="a search with one is the same every time")
    workers = parser.parse_args().workers
    search = spec(sweep.choice) | {"repeat": 20, "search": {"startup_trials": 6, "halving": True, "min_iterations": 3}}
    grid = sweep.run({"search-grid": spec(sweep.grid_search)}, workers=workers)
    runs = {f"search-tpe-{seed}": search | {"seed": seed} for seed in range(3)}
    print("| | trials | episodes trained | best loss | its options' rank in the grid |\n" + "|---" * 5 + "|")
    for name, results in [
        ("grid", grid),
        *((name, sweep.run({name: own}, workers=workers)) for name, own in runs.items()),
    ]:
        episodes = sum(result.result.get("epoch", 0) for result in results)
        rank = 1 + [result.config for result in grid].index(results[0].config)
        print(f"| {name} | {len(results)} | {episodes:,} | {results[0].score:.3f} | {rank} |", flush=True)


if __name__ == "__main__":
    main()
