"""Trains weights from diagonal.py further, with more dropout, and with one sum in each step padded to a greater length.

The model runs once for each position, so this teaches it to hold its state for long, where it would otherwise drift.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file

import l2l
from experiments.addition.diagonal import TRAINED_BITS, Batches, batches, example, print_scores, save, train
from problems import algorithmic
from problems.algorithmic.model import DiagonalNeuralGPU

PADDED_LENGTH = 161
DROPOUT = 0.4
STEPS = 600
SEED = 100  # so that its sums aren't those of a first training


def padded_batches(random: np.random.Generator) -> Batches:
    padded = algorithmic.get_batch([example(TRAINED_BITS, random)], 1, 1, offset=0, bins=[PADDED_LENGTH])
    return [*batches(random), padded]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    tf.get_logger().setLevel("ERROR")  # Each length is traced anew, as it should be.
    for start in parser.parse_args().paths:
        path = start.with_stem(f"{start.stem}-padded")
        print(path, flush=True)
        model = DiagonalNeuralGPU(algorithmic.vocabulary_size("badd"), dropout=DROPOUT)
        model.assign(load_file(start))
        weights = train(model, l2l.KerasOptimizer("general-2", steps=STEPS), STEPS, SEED, padded_batches)
        save(weights, path)
        model.assign(weights)
        print_scores(model)


if __name__ == "__main__":
    main()
