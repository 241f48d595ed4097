"""Times a Keras training step with `general` against Adam's, on a model of many small variables, taking turns."""

import statistics
import time

import keras
import numpy as np

import l2l

LAYERS = 150  # Each has a kernel and a bias.
WIDTH = 16
BATCH = 32
STEPS = 20
ROUNDS = 7


def new_model(optimizer: keras.Optimizer) -> keras.Model:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([WIDTH]), *(keras.layers.Dense(WIDTH, "tanh") for _ in range(LAYERS))])
    model.compile(optimizer, "mse")
    return model


def seconds(model: keras.Model, steps: int) -> float:
    batch = np.random.default_rng(0).normal(size=(BATCH, WIDTH)).astype("f")
    started = time.perf_counter()
    for _ in range(steps):
        model.train_on_batch(batch, batch)
    return time.perf_counter() - started


def main() -> None:
    with_adam = new_model(keras.optimizers.Adam())
    with_general = new_model(l2l.KerasOptimizer())
    first_ratio = seconds(with_general, 1) / seconds(with_adam, 1)
    ratios = [seconds(with_general, STEPS) / seconds(with_adam, STEPS) for _ in range(ROUNDS)]
    print(f"With {2 * LAYERS} variables, a step takes {statistics.median(ratios):.1f} times as long as Adam's.")
    print(f"The first takes {first_ratio:.1f} times as long.")


if __name__ == "__main__":
    main()
