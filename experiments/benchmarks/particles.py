"""Times NRES with TensorMLP on one core: l2l, its plain path, a JAX version, and any other checkout of l2l.

Each has a process of its own, and they take turns episode by episode.
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

Array = Any  # of whichever framework is being timed
Sizes = tuple[int, ...]

MODELS = {"49-32-32-10": (49, 32, 32, 10), "784-64-10": (784, 64, 10)}
PARTICLES = 16
BATCH = 32
STEPS = 100
EXAMPLES = 2000
SIGMA = 0.001
NET = {"net": "TensorMLP", "net_options": {"layers": [16], "scale": 0.03}}
TOLERANCE = 0.1  # of an episode's mean loss, since the implementations draw different batches


class Implementation(Protocol):
    """What is timed."""

    def episode(self) -> np.ndarray:
        """Takes one, with its meta-gradient, and returns the mean losses."""


def start(sizes: Sizes) -> list[np.ndarray]:
    """Each layer's matrix and bias."""
    random = np.random.default_rng(0)
    layers = [
        (random.normal(0, rows**-0.5, (rows, columns)), np.zeros(columns))
        for rows, columns in itertools.pairwise(sizes)
    ]
    return [array.astype("f") for layer in layers for array in layer]


def data(sizes: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Random inputs, which a linear model labels."""
    random = np.random.default_rng(1)
    inputs = random.normal(size=(EXAMPLES, sizes[0])).astype("f")
    return inputs, (inputs @ random.normal(size=(sizes[0], sizes[-1]))).argmax(axis=1).astype(np.int32)


def logits(variables: list[Array], hidden: Array, relu: Callable[[Array], Array]) -> Array:
    *layers, (w, b) = zip(variables[::2], variables[1::2], strict=True)
    for hidden_w, hidden_b in layers:
        hidden = relu(hidden @ hidden_w + hidden_b)
    return hidden @ w + b


class L2l:
    """The installed l2l, or that of another checkout."""

    def __init__(self, sizes: Sizes, checkout: Path | None = None, **options: str) -> None:
        if checkout:
            sys.path.insert(0, str(checkout))
        import tensorflow as tf

        import l2l

        assert checkout is None or Path(l2l.__file__).is_relative_to(checkout)
        variables = [tf.Variable(value) for value in start(sizes)]
        inputs, labels = map(tf.constant, data(sizes))

        def problem() -> tf.Tensor:
            rows = tf.random.uniform([BATCH], 0, EXAMPLES, tf.int32)
            outputs = logits(variables, tf.gather(inputs, rows), tf.nn.relu)
            return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(tf.gather(labels, rows), outputs))

        self._training = l2l.MetaOptimizer(net=NET).meta_minimize(
            problem, STEPS, 0.0, estimator="nres", particles=PARTICLES, sigma=SIGMA, seed=0, **options
        )

    def episode(self) -> np.ndarray:
        self._training.reset()
        return self._training.step().losses


class Jax:
    """The same maths, with `scan` over the steps, and `vmap` or `lax.map` over the particles."""

    def __init__(self, sizes: Sizes, is_batched: bool) -> None:
        import jax
        import optax

        from l2l.frameworks.jax.arrays import JAX
        from l2l.nets import Context
        from l2l.nets.built_in.tensor_mlp import TensorMLP
        from l2l.nets.rule import initial_weight_arrays

        rule = TensorMLP(**NET["net_options"])
        weights = {
            name: value * (not name.startswith("linear/")) for name, value in initial_weight_arrays(rule).items()
        }  # as l2l's start
        first_x = start(sizes)

        def loss(x: list[Array], inputs: Array, labels: Array) -> Array:
            return optax.softmax_cross_entropy_with_integer_labels(logits(x, inputs, jax.nn.relu), labels).mean()

        def episode(key: Array, weights: dict[str, Array], inputs: Array, labels: Array) -> tuple[Array, Array]:
            for_batches, for_noise = jax.random.split(key)
            batches = jax.random.randint(for_batches, (STEPS + 1, BATCH), 0, EXAMPLES)

            def run(own_weights: dict[str, Array]) -> Array:
                def step(carry: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], Array]:
                    x, states = carry
                    value, gradients = jax.value_and_grad(loss)(x, inputs[batches[t]], labels[batches[t]])
                    entries = zip(gradients, states, x, strict=True)
                    results = [rule.step(JAX, own_weights, g, state, Context(own, t)) for g, state, own in entries]
                    x = [own + change for own, (change, _) in zip(x, results, strict=True)]
                    return (x, [state for _, state in results]), value

                states = [rule.initial_state(JAX, value) for value in first_x]
                (x, _), losses = jax.lax.scan(step, (first_x, states), np.arange(STEPS, dtype=np.int32))
                return jax.numpy.append(losses, loss(x, inputs[batches[-1]], labels[batches[-1]]))

            half = jax.tree.map(lambda weight: np.zeros((PARTICLES // 2, *weight.shape), "f"), weights)
            half = optax.tree.random_like(for_noise, half)
            noise = jax.tree.map(lambda own: jax.numpy.concatenate([own, -own]), half)
            particles = jax.tree.map(lambda weight, own: weight + SIGMA * own, weights, noise)
            losses = jax.vmap(run)(particles) if is_batched else jax.lax.map(run, particles)
            slopes = losses.sum(axis=1) / (SIGMA * PARTICLES)
            return losses.mean(axis=0), jax.tree.map(lambda own: jax.numpy.tensordot(slopes, own, 1), noise)

        compiled = jax.jit(episode)
        keys = map(jax.random.key, itertools.count())
        examples = jax.device_put(data(sizes))
        self._episode = lambda: jax.block_until_ready(compiled(next(keys), weights, *examples))

    def episode(self) -> np.ndarray:
        losses, _ = self._episode()
        return np.asarray(losses)


_this_process: list[Implementation] = []


def take_first_episode(make: Callable[[Sizes], Implementation], sizes: Sizes) -> tuple[float, float]:
    """Its mean loss, and its seconds."""
    started = time.perf_counter()
    _this_process.append(make(sizes))
    return _this_process[0].episode().mean(), time.perf_counter() - started


def time_episode() -> float:
    started = time.perf_counter()
    _this_process[0].episode()
    return time.perf_counter() - started


def compare(makers: dict[str, Callable[[Sizes], Implementation]], sizes: Sizes, episodes: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in makers}
        firsts = {name: pools[name].submit(take_first_episode, make, sizes).result() for name, make in makers.items()}
        expected, _ = firsts["l2l"]
        for name, (loss, _) in firsts.items():
            np.testing.assert_allclose(loss, expected, rtol=TOLERANCE, err_msg=name)
        rounds = [{name: pool.submit(time_episode).result() for name, pool in pools.items()} for _ in range(episodes)]

    print("| | µs per particle and step | × l2l's time | s to the first update |")
    print("|---|---|---|---|")
    for name, (_, first_seconds) in firsts.items():
        microseconds = statistics.median(times[name] for times in rounds) / PARTICLES / STEPS * 1e6
        ratio = statistics.median(times[name] / times["l2l"] for times in rounds)
        print(f"| {name} | {microseconds:.0f} | {ratio:.2f} | {first_seconds:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--episodes", type=int, default=15)
    parser.add_argument("--against", type=Path, help="another checkout of l2l, to time too")
    options = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    makers: dict[str, Callable[[Sizes], Implementation]] = {
        "l2l": partial(L2l, compile="always"),
        "l2l, uncompiled": partial(L2l, compile="never"),
        "JAX, vmap": partial(Jax, is_batched=True),
        "JAX, lax.map": partial(Jax, is_batched=False),
    }
    if options.against:
        makers["the other l2l"] = partial(L2l, checkout=options.against.resolve())
    for name in options.models:
        print(f"\n{name}\n")
        compare(makers, MODELS[name], options.episodes)


if __name__ == "__main__":
    main()
