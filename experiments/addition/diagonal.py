"""Trains DiagonalNeuralGPUs on binary sums of up to 20 bits, and scores them on longer ones.

The weights are chosen at 20 and 100 bits. A rerun trains only those that the folder lacks.
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file, save_file

import l2l
from experiments.addition.sums import Example, long_carries, long_run, random_sums, share_right
from problems import algorithmic
from problems.algorithmic.model import DiagonalNeuralGPU

BINS = (5, 9, 14, 21, 30, 41)  # Every step has a batch for each.
BATCH_SIZE = 12
LONG_RUN_SHARE = 0.3  # Random sums almost never have one.
SATURATION_SHARE = 0.01  # of the loss
LAST_RATE_SHARE = 0.05
CLIPPING_FACTOR = 2  # of AdaMax's decayed maximum
TRAINED_BITS = 20
CHOOSING_BITS = 100
CHOOSING_PERIOD = 100  # steps
SCORED = {20: 1024, 200: 64, 2000: 4}  # bits, and sums of each kind: the work grows with the square of the length

Batches = list[tuple[np.ndarray, np.ndarray]]
Weights = dict[str, np.ndarray]


class ClippedAdamax(keras.optimizers.Adamax):
    """As in the DNGPU's paper."""

    def update_step(self, gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor) -> None:
        largest = self._u[self._get_variable_index(variable)]
        bound = tf.where(largest > 0, CLIPPING_FACTOR * largest, np.inf)
        super().update_step(tf.clip_by_value(gradient, -bound, bound), variable, learning_rate)


def optimizer_for(name: str, steps: int, adamax_rate: float) -> keras.optimizers.Optimizer:
    if name == "AdaMax":
        return ClippedAdamax(keras.optimizers.schedules.CosineDecay(adamax_rate, steps, LAST_RATE_SHARE))
    return l2l.KerasOptimizer(name, steps=steps)


def example(bits: int, random: np.random.Generator) -> Example:
    if random.random() < LONG_RUN_SHARE:
        return long_run(bits, random, carry=int(random.integers(2)))
    return random_sums(bits, 1, "train", random)[0]


def batches(random: np.random.Generator) -> Batches:
    """Each has all the lengths that its bin is the first to fit."""
    result = []
    for shorter, length in zip((2, *BINS), BINS, strict=False):
        all_bits = random.integers((shorter + 1) // 2, (length + 1) // 2, BATCH_SIZE)
        examples = [example(int(bits), random) for bits in all_bits]
        result.append(algorithmic.get_batch(examples, BATCH_SIZE, 1, offset=0, bins=[length]))
    return result


def loss_of(model: DiagonalNeuralGPU, step_batches: Batches, seed: tf.Tensor) -> tf.Tensor:
    error = 0.0
    saturation = 1e-9
    for number, (inputs, targets) in enumerate(step_batches):
        outputs = model.run(inputs, tf.random.fold_in(seed, number))
        error += tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets[:, 0], outputs.logits))
        saturation += outputs.saturation
    return error + saturation * tf.stop_gradient(SATURATION_SHARE * error / saturation)


def train(
    model: DiagonalNeuralGPU,
    optimizer: keras.optimizers.Optimizer,
    steps: int,
    seed: int,
    draw: Callable[[np.random.Generator], Batches] = batches,
) -> Weights:
    """Returns the latest of the best weights."""

    @tf.function(autograph=False)
    def learn(step_batches: Batches, step_seed: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = loss_of(model, step_batches, step_seed)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss / len(step_batches)

    random = np.random.default_rng(seed)
    short_sums = random_sums(TRAINED_BITS, 40, "train")
    long_sums = random_sums(CHOOSING_BITS, 16, "train") + long_carries(CHOOSING_BITS, 24)
    best_score = 0.0
    best: Weights = {}
    for first in range(0, steps, CHOOSING_PERIOD):
        numbers = range(first, min(first + CHOOSING_PERIOD, steps))
        loss = np.mean([learn(draw(random), tf.constant([seed, step])) for step in numbers])
        short, long = share_right(model, short_sums), share_right(model, long_sums)
        if short + long >= best_score:
            best_score = short + long
            best = {name: weight.numpy() for name, weight in model.named_weights().items()}
        print(f"step {numbers.stop}: loss {loss:.5f}, {short:.0%} of short sums right, {long:.0%} of long", flush=True)
    return best


def save(weights: Weights, path: Path) -> None:
    save_file(weights, path, metadata={"format_version": "1"})


def print_scores(model: DiagonalNeuralGPU) -> None:
    for bits, count in SCORED.items():
        random = share_right(model, random_sums(bits, count, "test"))
        carries = share_right(model, long_carries(bits, count))
        print(f"{bits} bits, {count} of each: {random:.1%} of random sums, {carries:.1%} of long carries", flush=True)
        if not random:
            return  # Longer ones would only take time.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizers", nargs="+", default=["general-2", "general", "AdaMax"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3])
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--adamax-rate", type=float, default=0.04)
    parser.add_argument("--folder", type=Path, default=Path("runs/addition"))
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")  # Each length is traced anew, as it should be.
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, seed in itertools.product(options.optimizers, options.seeds):
        path = options.folder / f"{name}-{seed}.safetensors"
        print(path, flush=True)
        tf.random.set_seed(seed)
        model = DiagonalNeuralGPU(algorithmic.vocabulary_size("badd"))
        if not path.exists():
            optimizer = optimizer_for(name, options.steps, options.adamax_rate)
            save(train(model, optimizer, options.steps, seed), path)
        model.assign(load_file(path))
        print_scores(model)


if __name__ == "__main__":
    main()
