"""Trains a DiagonalNeuralGPU on binary sums of up to 20 bits, and scores it on longer ones."""

import argparse
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from safetensors.numpy import save_file
from sums import long_carries, random_sums, share_right

import l2l
from problems import algorithmic
from problems.algorithmic.model import DiagonalNeuralGPU

BINS = (7, 12, 21, 30, 41)  # Every step has a batch for each.
BATCH_SIZE = 16
SATURATION_SHARE = 0.01  # of the loss
ADAMAX_RATE = 0.01
CLIPPING_FACTOR = 2  # of AdaMax's decayed maximum
LOG_PERIOD = 200


class ClippedAdamax(keras.optimizers.Adamax):
    """With the DNGPU's clipping and noise."""

    def update_step(self, gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor) -> None:
        largest = self._u[self._get_variable_index(variable)]
        bound = tf.where(largest > 0, CLIPPING_FACTOR * largest, np.inf)
        super().update_step(tf.clip_by_value(gradient, -bound, bound), variable, learning_rate)


def optimizer_for(name: str, steps: int) -> keras.optimizers.Optimizer:
    if name == "AdaMax":
        return ClippedAdamax(keras.optimizers.schedules.CosineDecay(ADAMAX_RATE, steps, alpha=0.05))
    return l2l.KerasOptimizer(name, steps=steps)


def batches(random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each has all the lengths that its bin is the first to fit."""
    result = []
    for shorter, length in zip((2, *BINS), BINS, strict=False):
        all_bits = random.integers((shorter + 1) // 2, (length + 1) // 2, BATCH_SIZE)
        examples = [random_sums(int(bits), 1, "train", random)[0] for bits in all_bits]
        result.append(algorithmic.get_batch(examples, BATCH_SIZE, 1, offset=0, bins=[length]))
    return result


def train(model: DiagonalNeuralGPU, optimizer: keras.optimizers.Optimizer, steps: int, seed: int) -> None:
    @tf.function(autograph=False)
    def learn(batches: list[tuple[tf.Tensor, tf.Tensor]], step_seed: tf.Tensor) -> tf.Tensor:
        error = saturation = 0.0
        with tf.GradientTape() as tape:
            for (inputs, targets), own_seed in zip(
                batches, tf.unstack(tf.random.split(step_seed, len(BINS))), strict=True
            ):
                outputs = model.run(inputs, own_seed)
                error += tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets[:, 0], outputs.logits))
                saturation += outputs.saturation
            loss = error + saturation * tf.stop_gradient(SATURATION_SHARE * error / (saturation + 1e-9))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return error / len(BINS)

    random = np.random.default_rng(seed)
    for first in range(0, steps, LOG_PERIOD):
        numbers = range(first, min(first + LOG_PERIOD, steps))
        loss = np.mean([learn(batches(random), tf.constant([seed, step])) for step in numbers])
        scores = [
            share_right(model, own)
            for own in (
                random_sums(20, 64, "train"),
                random_sums(100, 16, "train"),
                long_carries(20, 32, 1),
                long_carries(100, 16, 1),
            )
        ]
        print(f"step {numbers.stop}: loss {loss:.5f}", scores, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizer", default="AdaMax", help="or a learned one's name or folder")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("badd.safetensors"))
    options = parser.parse_args()
    tf.random.set_seed(options.seed)
    model = DiagonalNeuralGPU(algorithmic.vocabulary_size("badd"))
    train(model, optimizer_for(options.optimizer, options.steps), options.steps, options.seed)
    save_file({name: own.numpy() for name, own in model.named_weights().items()}, options.output)


if __name__ == "__main__":
    main()
