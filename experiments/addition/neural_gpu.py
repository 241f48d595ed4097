"""Trains a Neural GPU with Adam on binary addition of up to 20 bits, and scores it on longer sums.

Run it again to go on from its checkpoint. Weights are chosen at 40 bits, on the training split.
"""

import argparse
import math
import time
from pathlib import Path

import sonnet as snt
import tensorflow as tf

import problems
from experiments.addition.sums import logits_and_targets, random_sums
from problems import algorithmic
from problems.algorithmic.model import Curriculum, NeuralGPU

TRAINING_LENGTH = 41  # two numbers of 20 bits, and a sign
CHOOSING_BITS = 40
STEPS_PER_ROUND = 200
LAST_RATE_SHARE = 0.1
SCORED = {20: 1024, 200: 128, 2000: 2}  # bits, and sums: the work grows with the square of the length


def score(model: NeuralGPU, bits: int, count: int, split: str) -> tuple[float, float]:
    """The shares of digits and of whole sums that are right."""
    logits, targets = logits_and_targets(model, random_sums(bits, count, split, seed=bits))
    errors = algorithmic.accuracy(logits, targets)
    return 1 - errors.wrong_tokens / errors.scored_tokens, algorithmic.exact_match(logits, targets)


def train(model: NeuralGPU, folder: Path, minutes: float, learning_rate: float) -> None:
    curriculum = Curriculum(shortest=3, longest=TRAINING_LENGTH, threshold=0.7)
    problem = problems.neural_gpu("badd", TRAINING_LENGTH, curriculum=curriculum, model=model)
    rate = tf.Variable(learning_rate)
    step = tf.Variable(0)
    spent = tf.Variable(0.0)  # minutes
    best = tf.Variable(0.0)
    adam = snt.optimizers.Adam(rate, epsilon=1e-4)

    @tf.function(autograph=False)
    def learn() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = problem(seed=tf.stack([step.assign_add(1), 0]))
        gradients = [tf.convert_to_tensor(g) for g in tape.gradient(loss, model.trainable_variables)]
        clipped, _ = tf.clip_by_global_norm(gradients, 1.0)
        adam.apply(clipped, model.trainable_variables)
        return loss

    state = tf.train.Checkpoint(model=model, adam=adam, curriculum=curriculum, step=step, spent=spent, best=best)
    manager = tf.train.CheckpointManager(state, str(folder), max_to_keep=1)
    manager.restore_or_initialize()
    while spent < minutes:
        started = time.process_time()
        cosine = (1 + math.cos(math.pi * float(spent) / minutes)) / 2
        rate.assign(learning_rate * (LAST_RATE_SHARE + (1 - LAST_RATE_SHARE) * cosine))
        loss = sum(float(learn()) for _ in range(STEPS_PER_ROUND)) / STEPS_PER_ROUND
        digits, sums = score(model, CHOOSING_BITS, count=64, split="train")
        if digits + sums >= best:
            best.assign(digits + sums)
            tf.train.Checkpoint(model=model).write(str(folder / "best"))
        spent.assign_add((time.process_time() - started) / 60)
        manager.save()
        progress = f"{float(spent):5.1f} min, step {int(step)}, length {int(curriculum.length)}"
        right = f"at {CHOOSING_BITS} bits {digits:.1%} of digits, {sums:.1%} of sums"
        print(f"{progress}, loss {loss:.4f}; {right}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/neural-gpu"))
    parser.add_argument("--minutes", type=float, default=60, help="of processor time")
    parser.add_argument("--learning-rate", type=float, default=0.0015)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tf.random.set_seed(options.seed)
    model = NeuralGPU(algorithmic.vocabulary_size("badd"), dropout=0.06)
    train(model, options.folder, options.minutes, options.learning_rate)
    tf.train.Checkpoint(model=model).read(str(options.folder / "best")).assert_consumed()
    for bits, count in SCORED.items():
        digits, sums = score(model, bits, count, "test")
        print(f"{bits} bits, {count} sums: {digits:.2%} of digits and {sums:.2%} of sums are right", flush=True)


if __name__ == "__main__":
    main()
