"""Times one training on a family with one single-core worker and with two."""

import argparse
import os
import tempfile
from functools import partial
from typing import Any

import numpy as np

import l2l
import problems
from experiments.benchmarks import timing

STEPS = 100
SETTINGS: dict[str, Any] = {
    "recipe": "original",
    "net": "TensorMLP",
    "estimator": "nres",
    "particles": 16,
    "compile": "always",
    "num_steps": STEPS,
    "unroll_length": STEPS,
    "episodes_per_update": 8,
    "evaluation_problem": "simple",
    "evaluation_epochs": 1,
}
NARROWEST = 24
WIDEST = 48


def perceptron(width: int) -> object:
    """Makes an MLP of two hidden layers on random data."""
    random = np.random.default_rng(0)
    data = random.normal(size=(2000, 49)), random.integers(10, size=2000)
    return problems.classification(data, layers=(width, width), batch_size=32)


def training_seconds(tasks: int, updates: int, workers: int) -> float:
    """Times a whole training, with starting its workers and compiling."""
    widths = np.linspace(NARROWEST, WIDEST, tasks).round().astype(int).tolist()
    family = {"family": [{"name": perceptron, "options": {"width": width}} for width in widths]}
    with tempfile.TemporaryDirectory() as folder:
        settings: dict[str, Any] = SETTINGS | {"num_epochs": updates, "workers": workers, "save_path": folder}
        return timing.seconds(partial(l2l.train, family, progress=False, **settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=8)
    parser.add_argument("--updates", type=int, default=40, help="that are timed, after as many again")
    options = parser.parse_args()
    os.environ["L2L_NUM_THREADS"] = "1"
    rows = []
    for workers in (1, 2):
        short, long = (training_seconds(options.tasks, factor * options.updates, workers) for factor in (1, 2))
        rows.append([workers, f"{long:.0f}", f"{(long - short) / options.updates:.2f}"])
    timing.print_table(["workers", "s for the whole run", "s per update in its second half"], rows)


if __name__ == "__main__":
    main()
