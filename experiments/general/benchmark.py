"""Compares `general` with Adam on tasks that it has never seen. A rerun makes only the runs that runs/ lacks."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from tasks import TASKS, Data

import l2l
from l2l import sweep
from l2l._support.fingerprints import version_1_fingerprint

Config = dict[str, Any]  # `task`, `seed`, `optimizer` and, for Adam, `rate`

RATES = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]
DEFAULT_RATE = 1e-3
HELD_OUT = 2000  # examples


class Training(NamedTuple):
    step: Callable[[tf.Tensor], tf.Tensor]  # of the step's number; it returns the batch's loss
    held_out_loss: Callable[[], float]


class Run(NamedTuple):
    """Both losses are infinite if it diverged."""

    config: Config
    training_loss: float
    held_out_loss: float


@cache
def data_of(task: str) -> Data:
    return tf.nest.map_structure(tf.constant, TASKS[task].data())


def optimizer_of(config: Config) -> keras.Optimizer:
    match config["optimizer"]:
        case "general":
            return l2l.KerasOptimizer()
        case "untrained":
            return l2l.KerasOptimizer(l2l.MetaOptimizer(cw={"net": "TensorMLP"}))
        case "cosine":
            schedule = keras.optimizers.schedules.CosineDecay(config["rate"], TASKS[config["task"]].steps)
            return keras.optimizers.Adam(schedule)
    return keras.optimizers.Adam(config["rate"])


def prepare(config: Config) -> Training:
    """The seed fixes the start and the batches."""
    task = TASKS[config["task"]]
    (inputs, targets), (held_out_inputs, held_out_targets) = data_of(config["task"])
    keras.utils.set_random_seed(config["seed"])
    model = task.model()
    model(inputs[:1])
    optimizer = optimizer_of(config)
    variables = model.trainable_variables
    in_training = partial(model, training=True) if isinstance(model, keras.Model) else model

    @tf.function(autograph=False)
    def step(number: tf.Tensor) -> tf.Tensor:
        batch = tf.random.stateless_uniform([task.batch_size], [config["seed"], number], 0, len(inputs), tf.int32)
        with tf.GradientTape() as tape:
            loss = task.loss(tf.gather(targets, batch), in_training(tf.gather(inputs, batch)))
        optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    def held_out_loss() -> float:
        return float(task.loss(held_out_targets[:HELD_OUT], model(held_out_inputs[:HELD_OUT])))

    return Training(step, held_out_loss)


def train(config: Config) -> dict[str, float]:
    """One trial."""
    training = prepare(config)
    losses = [float(training.step(tf.constant(number))) for number in range(TASKS[config["task"]].steps)]
    last_tenth = losses[-len(losses) // 10 :]
    return {"loss": float(np.mean(last_tenth)), "first": losses[0], "held_out": training.held_out_loss()}


def run_all(configs: list[Config], workers: int) -> list[Run]:
    """A run has diverged if it ends no lower than it began."""
    spec = {"run": "benchmark:train", "config": sweep.grid_search(configs)}
    trials = sweep.run({"general-benchmark": spec}, workers=workers)
    runs = []
    for config in configs:
        result = next(trial.result for trial in trials if trial.config == config)
        if result["loss"] is None or result["loss"] >= result["first"]:
            runs.append(Run(config, math.inf, math.inf))
        else:
            runs.append(Run(config, result["loss"], result["held_out"]))
    return runs


def run_task(task: str, workers: int) -> dict[str, Run]:
    """Each column's run. Cosine decay starts from Adam's best rate, or from the next one up."""

    def best(optimizer: str, rates: list[float]) -> Run:
        configs = [{"task": task, "seed": 0, "optimizer": optimizer, "rate": rate} for rate in rates]
        return min(run_all(configs, workers), key=lambda run: run.training_loss)

    best_adam = best("adam", RATES)
    place = RATES.index(best_adam.config["rate"])
    weights = version_1_fingerprint(l2l.pretrained("general").save())  # so that other weights make new runs
    learned = [{"optimizer": "untrained"}, {"optimizer": "general", "weights": weights}]
    untrained, general = run_all([{"task": task, "seed": 0, **config} for config in learned], workers)
    return {
        "default Adam": best("adam", [DEFAULT_RATE]),
        "best Adam": best_adam,
        "with cosine decay": best("cosine", RATES[place : place + 2]),
        "untrained": untrained,
        "general": general,
    }


def time_ratio(task: str, rounds: int = 15, steps: int = 8) -> float:
    """The median, over rounds that take turns, of a step's time with `general` over that with Adam."""
    with_general = prepare({"task": task, "seed": 0, "optimizer": "general"})
    with_adam = prepare({"task": task, "seed": 0, "optimizer": "adam", "rate": DEFAULT_RATE})

    def seconds(training: Training) -> float:
        started = time.perf_counter()
        for number in range(steps):
            training.step(tf.constant(number))
        return time.perf_counter() - started

    _warm_up, *ratios = [seconds(with_general) / seconds(with_adam) for _ in range(1 + rounds)]
    return statistics.median(ratios)


def cell(run: Run) -> str:
    """The held-out loss, and in brackets the training loss."""
    return f"{run.held_out_loss:.3g} ({run.training_loss:.3g})" if math.isfinite(run.training_loss) else "diverged"


def show(table: dict[str, dict[str, Run]]) -> None:
    columns = list(next(iter(table.values())))
    header = ["task", "steps", *columns, "best rate", "time"]
    print(f"| {' | '.join(header)} |")
    print("|---" * len(header) + "|")
    for task, runs in table.items():
        rate = runs["best Adam"].config["rate"]
        cells = [task, f"{TASKS[task].steps:,}", *map(cell, runs.values()), f"{rate:g}", f"{time_ratio(task):.2f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)

    diverged = sum(math.isinf(runs["general"].training_loss) for runs in table.values())
    print(f"\n`general` diverges on {diverged} tasks.")
    for column in columns[:-1]:
        held_out = sum(runs["general"].held_out_loss < runs[column].held_out_loss for runs in table.values())
        training = sum(runs["general"].training_loss < runs[column].training_loss for runs in table.values())
        print(f"Against {column}, of {len(table)}: lower held-out loss on {held_out}, training loss on {training}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    show({task: run_task(task, arguments.workers) for task in arguments.only})


if __name__ == "__main__":
    main()
