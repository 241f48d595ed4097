"""Compares `general` with Adam on tasks that it has never seen. A rerun makes only the runs that runs/ lacks."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tasks import TASKS, Data

import l2l
from l2l import sweep
from l2l._support.fingerprints import fingerprint

RATES = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]
COLUMNS = ["default Adam", "best Adam", "with cosine decay", "untrained", "general"]
HELD_OUT = 2000


@cache
def data_of(task: str) -> Data:
    return tf.nest.map_structure(tf.constant, TASKS[task].data())


def optimizer_of(config: dict[str, Any]) -> keras.Optimizer:
    if config["optimizer"] == "general":
        return l2l.KerasOptimizer()
    if config["optimizer"] == "untrained":
        return l2l.KerasOptimizer(l2l.MetaOptimizer(cw={"net": "TensorMLP"}))
    cosine = keras.optimizers.schedules.CosineDecay(config["rate"], TASKS[config["task"]].steps)
    return keras.optimizers.Adam(cosine if config["optimizer"] == "cosine" else config["rate"])


def prepare(config: dict[str, Any]) -> tuple[Callable[[tf.Tensor], tf.Tensor], Callable[[], float]]:
    """A training step, and a way to get the held-out loss. The seed fixes the start and the batches."""
    task, (train, held_out) = TASKS[config["task"]], data_of(config["task"])
    keras.utils.set_random_seed(config["seed"])
    model = task.model()
    model(train[0][:1])
    optimizer, variables = optimizer_of(config), model.trainable_variables
    in_training = partial(model, training=True) if isinstance(model, keras.Model) else model

    @tf.function(autograph=False)
    def step(number: tf.Tensor) -> tf.Tensor:
        batch = tf.random.stateless_uniform([task.batch_size], [config["seed"], number], 0, len(train[0]), tf.int32)
        with tf.GradientTape() as tape:
            loss = task.loss(tf.gather(train[1], batch), in_training(tf.gather(train[0], batch)))
        optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    return step, lambda: float(task.loss(held_out[1][:HELD_OUT], model(held_out[0][:HELD_OUT])))


def train(config: dict[str, Any]) -> dict[str, float]:
    step, held_out_loss = prepare(config)
    losses = [float(step(tf.constant(number))) for number in range(TASKS[config["task"]].steps)]
    return {"loss": float(np.mean(losses[-len(losses) // 10 :])), "first": losses[0], "held_out": held_out_loss()}


def results_of(configs: list[dict[str, Any]], workers: int) -> list[dict[str, Any]]:
    """Each config with its losses. A run has diverged if it ends no lower than it began."""
    spec = {"run": "benchmark:train", "config": sweep.grid_search(configs)}
    trials = sweep.run({"general-benchmark": spec}, workers=workers)
    rows = [next(t.config | t.result for t in trials if t.config == config) for config in configs]
    lost = {"loss": math.inf, "held_out": math.inf}
    return [row if row["loss"] is not None and row["loss"] < row["first"] else row | lost for row in rows]


def adams(tasks: list[str], workers: int) -> dict[str, list[dict[str, Any]]]:
    """Each task's default Adam, its best, and the better with cosine decay from that rate or the next one up."""
    configs = [{"task": task, "seed": 0, "optimizer": "adam", "rate": rate} for task in tasks for rate in RATES]
    constant = results_of(configs, workers)
    best = {task: _best(constant, task) for task in tasks}
    rates = [(task, rate) for task in tasks for rate in RATES[RATES.index(best[task]["rate"]) :][:2]]
    cosine = results_of([{"task": t, "seed": 0, "optimizer": "cosine", "rate": rate} for t, rate in rates], workers)
    default = [row for row in constant if row["rate"] == 1e-3]
    return {task: [_best(default, task), best[task], _best(cosine, task)] for task in tasks}


def _best(rows: list[dict[str, Any]], task: str) -> dict[str, Any]:
    return min((row for row in rows if row["task"] == task), key=lambda row: row["loss"])


def time_ratio(task: str, rounds: int = 15, steps: int = 8) -> float:
    """The median, over rounds that take turns, of a step's time with `general` over that with Adam."""
    pair = [prepare({"task": task, "seed": 0, "optimizer": name, "rate": 1e-3})[0] for name in ("general", "adam")]

    def seconds(step: Callable[[tf.Tensor], tf.Tensor]) -> float:
        start = time.perf_counter()
        for number in range(steps):
            step(tf.constant(number))
        return time.perf_counter() - start

    return statistics.median([seconds(pair[0]) / seconds(pair[1]) for _ in range(1 + rounds)][1:])


def cell(row: dict[str, Any]) -> str:
    return f"{row['loss']:.3g} ({row['held_out']:.3g})" if math.isfinite(row["loss"]) else "diverged"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    table = adams(arguments.only, arguments.workers)
    weights = fingerprint(l2l.pretrained("general").save())  # so that other weights make new runs
    for learned in ({"optimizer": "untrained"}, {"optimizer": "general", "weights": weights}):
        for row in results_of([{"task": task, "seed": 0, **learned} for task in table], arguments.workers):
            table[row["task"]].append(row)
    print(f"| task | steps | {' | '.join(COLUMNS)} | best rate | time |\n" + "|---" * (len(COLUMNS) + 4) + "|")
    for task, rows in table.items():
        cells = [task, f"{TASKS[task].steps:,}", *map(cell, rows), f"{rows[1]['rate']:g}", f"{time_ratio(task):.2f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\n`general` diverges on {sum(math.isinf(rows[-1]['loss']) for rows in table.values())} tasks.")
    for place, column in enumerate(COLUMNS[:-1]):
        wins = [sum(rows[-1][key] < rows[place][key] for rows in table.values()) for key in ("loss", "held_out")]
        print(f"Against {column}, of {len(table)}: lower training loss on {wins[0]}, lower held-out loss on {wins[1]}.")


if __name__ == "__main__":
    main()
