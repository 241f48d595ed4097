"""Measures how meta-training's time and memory grow with the coordinates, and with the episodes."""

import resource
import statistics
import time

import psutil
import tensorflow as tf

import l2l
import problems


def by_coordinates(count: int, unrolls: int) -> None:
    def bowl() -> tf.Tensor:
        return tf.reduce_mean(tf.square(tf.Variable(tf.random.normal([count]), name="x")))

    training, times = l2l.MetaOptimizer().meta_minimize(bowl, 20, 0.001), []
    for _ in range(unrolls + 1):
        started = time.perf_counter()
        training.step()
        times.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    each = statistics.median(times[1:]) / 20 / count
    print(
        f"{count:,} coordinates: {each * 1e9:.0f} ns per coordinate and step; the process has peaked at {peak:.2f} GiB"
    )


def by_episodes() -> None:
    training = l2l.MetaOptimizer().meta_minimize(problems.quadratic(16), 20, 0.001)
    for episode in range(1, 1001):
        training.reset()
        for _ in range(5):
            training.step()
        if episode in (100, 500, 1000):
            print(f"after {episode:,} episodes: {psutil.Process().memory_info().rss / 2**20:.0f} MiB")


if __name__ == "__main__":
    by_episodes()
    by_coordinates(100_000, unrolls=7)
    by_coordinates(1_000_000, unrolls=3)
