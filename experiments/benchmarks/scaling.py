"""Measures how meta-training's time and memory grow with the coordinates, and with the episodes."""

import argparse
import gc
import statistics

import psutil
import tensorflow as tf

import l2l
import problems
from experiments.benchmarks import timing

UNROLL = 20
UNROLLS = 5  # in an episode
RATE = 0.001


def by_coordinates(count: int, unrolls: int) -> None:
    """Prints the time and the peak memory of training on this many coordinates."""

    def bowl() -> tf.Tensor:
        return tf.reduce_mean(tf.square(tf.Variable(tf.random.normal([count]), name="x")))

    training = l2l.MetaOptimizer().meta_minimize(bowl, UNROLL, RATE)
    training.step()  # It compiles.
    nanoseconds = 1e9 * statistics.median(timing.seconds(training.step) for _ in range(unrolls)) / UNROLL / count
    peak_gib = timing.peak_gib()
    print(f"{count:,} coordinates: {nanoseconds:.0f} ns per coordinate and step, and a peak of {peak_gib:.2f} GiB")


def by_episodes(shown: list[int]) -> None:
    """Prints the process's memory after these numbers of episodes."""
    training = l2l.MetaOptimizer().meta_minimize(problems.quadratic(batch_size=16), UNROLL, RATE)
    for episode in range(1, max(shown) + 1):
        training.reset()
        for _ in range(UNROLLS):
            training.step()
        if episode in shown:
            print(f"after {episode:,} episodes: {psutil.Process().memory_info().rss / 2**20:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", nargs="+", type=int, default=[100, 500, 1000])
    parser.add_argument("--coordinates", nargs="+", type=int, default=[100_000, 1_000_000])
    options = parser.parse_args()
    by_episodes(options.episodes)
    for count in options.coordinates:
        gc.collect()  # The last training is in reference cycles, and would count against this one.
        by_coordinates(count, unrolls=3)


if __name__ == "__main__":
    main()
