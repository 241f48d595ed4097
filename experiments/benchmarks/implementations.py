"""l2l and its peers. Each has `gradients()`, of the first unroll, and `episode()`, which trains for one."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from workloads import HIDDEN, RATE, STEPS, UNROLL, Workload


def _tensorflow_ops(xla: bool = False) -> SimpleNamespace:
    import tensorflow as tf

    def value_and_grad(function: Any, x: Any, keep_graph: bool) -> tuple[Any, Any]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = function(x)
        return value, tape.gradient(value, x)

    return SimpleNamespace(
        **{name: getattr(tf, name) for name in ("split", "reshape", "square", "sigmoid", "tanh")},
        sum=tf.reduce_sum,
        log=tf.math.log,
        clip=tf.clip_by_value,
        take=tf.gather,
        matvec=tf.linalg.matvec if xla else lambda w, x: tf.reduce_sum(w * x[:, None], axis=2),  # the faster for each
        constant=tf.stop_gradient,
        concat=partial(tf.concat, axis=0),
        as_float=partial(tf.cast, dtype=tf.float32),
        affine=lambda w, rows, b: tf.matmul(w, rows, transpose_a=True) + b[:, None],
        cross_entropy=lambda logits, labels: tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits)),
        value_and_grad=value_and_grad,
    )


class L2l:
    def __init__(self, work: Workload) -> None:
        import tensorflow as tf

        import l2l

        ops, data = _tensorflow_ops(), [tf.constant(array) for array in work.data()]
        variables = [tf.Variable(value) for value in work.unflattened(ops, work.start())]
        batches, count = tf.constant(work.batches().reshape(-1, 128)), tf.Variable(-1, trainable=False)

        def problem() -> Any:
            batch = batches[count.assign_add(1)] if work.problem == "mnist" else None
            return work.loss(ops, variables, data, batch)

        optimizer = l2l.MetaOptimizer(cw={"net": "CoordinateWiseDeepLSTM", "net_options": work.net_options})
        for variable, value in zip(optimizer.nets["cw"].weights, work.weights(), strict=True):
            variable.assign(value)
        self._training = optimizer.meta_minimize(problem, UNROLL, RATE, second_derivatives=work.second_derivatives)

    def gradients(self) -> list[np.ndarray]:
        return [array for fields in self._training.gradients()["cw"].values() for array in fields.values()]

    def episode(self) -> None:
        self._training.reset()
        for _ in range(STEPS // UNROLL):
            self._training.step()
        assert not self._training.diverged


class _Peer:
    """Subclasses set `unroll(x, state, batches)`, which updates the weights and returns gradients, x and state."""

    unroll: Any

    def __init__(self, work: Workload, as_array: Any) -> None:
        self._start = as_array(work.start()), [as_array(np.zeros((HIDDEN, work.coordinates), "f"))] * 4
        self._batches = [as_array(batches) for batches in work.batches()]
        self.data = [as_array(array) for array in work.data()]

    def gradients(self) -> list[np.ndarray]:
        return [np.asarray(gradient) for gradient in self.unroll(*self._start, self._batches[0])[0]]

    def episode(self) -> None:
        x, state = self._start
        for batches in self._batches:
            gradients, x, state = self.unroll(x, state, batches)
        assert np.isfinite(np.asarray(gradients[0])).all()  # It also waits for work that is queued.


class TensorFlow(_Peer):
    """A graph unrolled in Python, or XLA over a `while_loop`: for each, the faster of the two ways."""

    def __init__(self, work: Workload, xla: bool) -> None:
        import sonnet as snt
        import tensorflow as tf

        super().__init__(work, tf.constant)
        ops, adam, weights = _tensorflow_ops(xla), snt.optimizers.Adam(RATE), list(map(tf.Variable, work.weights()))

        def unroll(x: Any, state: Any, batches: Any) -> Any:
            def body(t: Any, total: Any, x: Any, state: Any) -> Any:
                term, x, state = work.advance(ops, weights, self.data, x, state, batches[t])
                return t + 1, total + term, x, state

            carry = 0, 0.0, x, state
            with tf.GradientTape() as tape:
                if xla:
                    carry = tf.while_loop(lambda t, *_: t < UNROLL, body, carry, maximum_iterations=UNROLL)
                for _ in range(0 if xla else UNROLL):
                    carry = body(*carry)
                _, total, x, state = carry
                total += work.evaluate(ops, self.data, x, batches[UNROLL])[0]
            gradients = tape.gradient(total, weights)
            adam.apply(gradients, weights)
            return gradients, x, state

        self.unroll = tf.function(unroll, autograph=False, jit_compile=xla)


class Jax(_Peer):
    def __init__(self, work: Workload) -> None:
        import jax
        import jax.numpy as jnp

        super().__init__(work, jnp.asarray)
        ops = SimpleNamespace(
            **{
                name: getattr(jnp, name)
                for name in ("reshape", "square", "tanh", "sum", "log", "clip", "concat", "matvec")
            },
            split=lambda array, sizes: jnp.split(array, np.cumsum(sizes)[:-1]),
            sigmoid=jax.nn.sigmoid,
            take=lambda array, batch: array[batch],
            constant=jax.lax.stop_gradient,
            as_float=lambda array: array.astype("f"),
            affine=lambda w, rows, b: w.T @ rows + b[:, None],
            cross_entropy=lambda logits, labels: -jnp.sum(labels * jax.nn.log_softmax(logits)) / len(labels),
            value_and_grad=lambda function, x, keep_graph: jax.value_and_grad(function)(x),
        )

        def meta_loss(weights: Any, data: Any, x: Any, state: Any, batches: Any) -> Any:
            def body(carry: Any, batch: Any) -> Any:
                term, *carry = work.advance(ops, weights, data, *carry, batch)
                return carry, term

            (x, state), terms = jax.lax.scan(body, [x, state], batches[:-1])
            return terms.sum() + work.evaluate(ops, data, x, batches[-1])[0], (x, state)

        @jax.jit
        def train(weights: Any, means: Any, squares: Any, count: Any, *arguments: Any) -> Any:
            gradients, (x, state) = jax.grad(meta_loss, has_aux=True)(weights, *arguments)
            means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
            squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
            rate = RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
            weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, means, squares)
            return (weights, means, squares, count + 1), (gradients, x, state)

        zeros = [np.zeros_like(weight) for weight in work.weights()]
        self._train, self._trained = train, (work.weights(), zeros, zeros, np.float32(1))

    def unroll(self, *arguments: Any) -> Any:
        self._trained, results = self._train(*self._trained, self.data, *arguments)
        return results


class PyTorch(_Peer):
    def __init__(self, work: Workload) -> None:
        import torch

        def value_and_grad(function: Any, x: Any, keep_graph: bool) -> tuple[Any, Any]:
            x = x if x.requires_grad else x.detach().requires_grad_()
            value = function(x)
            return value, torch.autograd.grad(value, x, create_graph=keep_graph)[0]

        super().__init__(work, torch.from_numpy)
        torch.set_flush_denormal(True)
        self._work, self._weights = work, [torch.tensor(weight, requires_grad=True) for weight in work.weights()]
        self._adam = torch.optim.Adam(self._weights, RATE, foreach=True)
        self._ops = SimpleNamespace(
            **{
                name: getattr(torch, name)
                for name in ("split", "reshape", "square", "sigmoid", "tanh", "sum", "log", "clip", "concat")
            },
            matvec=lambda w, x: (w @ x[..., None])[..., 0],
            take=lambda array, batch: array.index_select(0, batch),
            constant=torch.detach,
            as_float=torch.Tensor.float,
            affine=lambda w, rows, b: torch.addmm(b[:, None], w.T, rows),
            cross_entropy=torch.nn.functional.cross_entropy,
            value_and_grad=value_and_grad,
        )

    def unroll(self, x: Any, state: Any, batches: Any) -> Any:
        total = 0
        for batch in batches[:-1]:
            term, x, state = self._work.advance(self._ops, self._weights, self.data, x, state, batch)
            total += term
        self._adam.zero_grad()
        (total + self._work.evaluate(self._ops, self.data, x, batches[-1])[0]).backward()
        self._adam.step()
        return [weight.grad for weight in self._weights], x.detach(), [part.detach() for part in state]


# By name: the package that it needs, and how to make it.
IMPLEMENTATIONS = {
    "l2l": ("l2l", L2l),
    "TensorFlow graph": ("tensorflow", partial(TensorFlow, xla=False)),
    "XLA": ("tensorflow", partial(TensorFlow, xla=True)),
    "JAX": ("jax", Jax),
    "PyTorch": ("torch", PyTorch),
}
