"""Times NRES with TensorMLP on one core: l2l, its uncompiled path, and the same steps in JAX.

Each has a process of its own, and they take turns episode by episode.
"""

import argparse
import itertools
import os
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks import timing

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


def start(sizes: Sizes) -> list[np.ndarray]:
    """Draws each layer's matrix and bias."""
    random = np.random.default_rng(0)
    layers = [
        (random.normal(0, rows**-0.5, (rows, columns)), np.zeros(columns))
        for rows, columns in itertools.pairwise(sizes)
    ]
    return [array.astype("f") for layer in layers for array in layer]


def data(sizes: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Draws random inputs, which a linear model labels."""
    random = np.random.default_rng(1)
    inputs = random.normal(size=(EXAMPLES, sizes[0])).astype("f")
    return inputs, (inputs @ random.normal(size=(sizes[0], sizes[-1]))).argmax(axis=1).astype(np.int32)


def logits(variables: list[Array], hidden: Array, relu: Callable[[Array], Array]) -> Array:
    *layers, (w, b) = zip(variables[::2], variables[1::2], strict=True)
    for hidden_w, hidden_b in layers:
        hidden = relu(hidden @ hidden_w + hidden_b)
    return hidden @ w + b


class L2l:
    """l2l's `meta_minimize`."""

    def __init__(self, sizes: Sizes, **options: Any) -> None:
        import tensorflow as tf

        import l2l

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
    """The same steps through `optax_optimizer`, with `scan` over them, and `vmap` or `lax.map` over the particles.

    Its particles differ in their starts and not in the net's weights, which saves it a little work.
    """

    def __init__(self, sizes: Sizes, is_batched: bool) -> None:
        import jax
        import optax

        import l2l

        optimizer = l2l.optax_optimizer(l2l.MetaOptimizer(net=NET))

        def loss(x: list[Array], inputs: Array, labels: Array) -> Array:
            return optax.softmax_cross_entropy_with_integer_labels(logits(x, inputs, jax.nn.relu), labels).mean()

        def episode(key: Array, starts: list[Array], inputs: Array, labels: Array) -> Array:
            batches = jax.random.randint(key, (STEPS + 1, BATCH), 0, EXAMPLES)

            def step(carry: tuple[Array, Array], rows: Array) -> tuple[tuple[Array, Array], Array]:
                x, state = carry
                value, gradients = jax.value_and_grad(loss)(x, inputs[rows], labels[rows])
                updates, state = optimizer.update(gradients, state, x)
                return (optax.apply_updates(x, updates), state), value

            def run(x: list[Array]) -> Array:
                (x, _), losses = jax.lax.scan(step, (x, optimizer.init(x)), batches[:-1])
                return jax.numpy.append(losses, loss(x, inputs[batches[-1]], labels[batches[-1]]))

            return (jax.vmap(run)(starts) if is_batched else jax.lax.map(run, starts)).mean(axis=0)

        compiled = jax.jit(episode)
        keys = map(jax.random.key, itertools.count())
        factors = 1 + SIGMA * np.linspace(-1, 1, PARTICLES, dtype="f")
        arrays = jax.device_put(([np.multiply.outer(factors, value) for value in start(sizes)], *data(sizes)))
        self._episode = lambda: compiled(next(keys), *arrays)

    def episode(self) -> np.ndarray:
        return np.asarray(self._episode())


MAKERS: dict[str, Callable[[Sizes], object]] = {
    "l2l": partial(L2l, compile="always"),
    "uncompiled": partial(L2l, compile="never"),
    "jax-vmap": partial(Jax, is_batched=True),
    "jax-map": partial(Jax, is_batched=False),
}


def compare(names: list[str], sizes: Sizes, episodes: int) -> None:
    """Checks that all implementations reach about l2l's mean loss, and then times them."""
    with timing.separate_processes(names) as rivals:
        firsts = {name: rivals[name].start(partial(MAKERS[name], sizes), "episode") for name in names}
        for name, (losses, _) in firsts.items():
            np.testing.assert_allclose(losses.mean(), firsts["l2l"][0].mean(), rtol=TOLERANCE, err_msg=name)
        times = timing.take_turns({name: partial(rivals[name].seconds, "episode") for name in names}, episodes)
    rows = []
    for name, (_, first_seconds) in firsts.items():
        microseconds = statistics.median(times[name]) / PARTICLES / STEPS * 1e6
        rows.append(
            [name, f"{microseconds:.0f}", f"{timing.median_ratio(times, name, 'l2l'):.2f}", f"{first_seconds:.0f}"]
        )
    timing.print_table(["", "µs per particle and step", "× l2l's time", "s to the first update"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--episodes", type=int, default=15)
    options = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name in options.models:
        print(f"\n{name}\n")
        compare(list(MAKERS), MODELS[name], options.episodes)


if __name__ == "__main__":
    main()
