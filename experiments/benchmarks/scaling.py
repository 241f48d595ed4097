"""Measures how meta-training's time and memory grow with the coordinates, and with the episodes."""

import resource
import statistics
import time

import psutil
import tensorflow as tf

import l2l
import problems

UNROLL = 20
UNROLLS = 5  # in an episode
RATE = 0.001
EPISODES_SHOWN = (100, 500, 1000)


def by_coordinates(count: int, unrolls: int) -> None:
    def bowl() -> tf.Tensor:
        return tf.reduce_mean(tf.square(tf.Variable(tf.random.normal([count]), name="x")))

    training = l2l.MetaOptimizer().meta_minimize(bowl, UNROLL, RATE)
    training.step()  # It compiles.
    times = []
    for _ in range(unrolls):
        started = time.perf_counter()
        training.step()
        times.append(time.perf_counter() - started)
    nanoseconds = 1e9 * statistics.median(times) / UNROLL / count
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{count:,} coordinates: {nanoseconds:.0f} ns per coordinate and step, and a peak of {peak_gib:.2f} GiB")


def by_episodes() -> None:
    training = l2l.MetaOptimizer().meta_minimize(problems.quadratic(batch_size=16), UNROLL, RATE)
    for episode in range(1, max(EPISODES_SHOWN) + 1):
        training.reset()
        for _ in range(UNROLLS):
            training.step()
        if episode in EPISODES_SHOWN:
            print(f"after {episode:,} episodes: {psutil.Process().memory_info().rss / 2**20:.0f} MiB")


if __name__ == "__main__":
    by_episodes()
    by_coordinates(100_000, unrolls=7)
    by_coordinates(1_000_000, unrolls=3)
