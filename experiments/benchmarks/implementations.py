"""l2l and its peers. Each imports its framework only when it is made, in a process of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from experiments.benchmarks.peer_nets import Array, Arrays, Ops
from experiments.benchmarks.workloads import BATCH, RATE, STEPS, UNROLL, Workload

_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_EPSILON = 1e-8


class Implementation(Protocol):
    """One implementation of meta-training."""

    def gradients(self) -> list[np.ndarray]:
        """Computes the first unroll's meta-gradient."""

    def episode(self) -> None:
        """Trains for one episode."""


class Unrolled(NamedTuple):
    """What a peer's unroll returns."""

    gradients: Arrays
    x: Array
    state: Arrays


class L2l:
    """l2l's `meta_minimize`."""

    def __init__(self, work: Workload) -> None:
        import tensorflow as tf

        import l2l

        ops = _tensorflow_ops(xla=False)
        data = [tf.constant(array) for array in work.data()]
        variables = [tf.Variable(value) for value in work.unflattened(ops, work.start())]
        batches = tf.constant(work.batches().reshape(-1, BATCH))
        count = tf.Variable(-1, trainable=False)

        def problem() -> tf.Tensor:
            batch = batches[count.assign_add(1)] if work.problem == "mnist" else None
            return work.loss(ops, variables, data, batch)

        optimizer = l2l.MetaOptimizer(cw=work.net.config)
        for variable, value in zip(optimizer.nets["cw"].trainable_variables, work.weights(), strict=True):
            variable.assign(value)
        options: dict[str, Any] = {"second_derivatives": work.second_derivatives, "objective": work.objective}
        self._training = optimizer.meta_minimize(problem, UNROLL, RATE, **options)

    def gradients(self) -> list[np.ndarray]:
        return [array for fields in self._training.gradients()["cw"].values() for array in fields.values()]

    def episode(self) -> None:
        self._training.reset()
        for _ in range(STEPS // UNROLL):
            self._training.step()
        assert not self._training.diverged


class _Peer:
    unroll: Callable[[Array, Arrays, Array], Unrolled]  # of x, the state and the batches; it updates the weights

    def __init__(self, work: Workload, as_array: Callable[[np.ndarray], Array]) -> None:
        self._first_x = as_array(work.start())
        self._first_state = list(map(as_array, work.net.first_state(work.coordinates)))
        self._batches = [as_array(batches) for batches in work.batches()]
        self.data = [as_array(array) for array in work.data()]

    def gradients(self) -> list[np.ndarray]:
        gradients, _, _ = self.unroll(self._first_x, self._first_state, self._batches[0])
        return [np.asarray(gradient) for gradient in gradients]

    def episode(self) -> None:
        x = self._first_x
        state = self._first_state
        for batches in self._batches:
            gradients, x, state = self.unroll(x, state, batches)
        assert np.isfinite(np.asarray(gradients[0])).all()  # It also waits for work that is queued.


class TensorFlow(_Peer):
    """A graph unrolled in Python, or XLA over a `while_loop`: for each, the faster of the two ways."""

    def __init__(self, work: Workload, xla: bool) -> None:
        import sonnet as snt
        import tensorflow as tf

        super().__init__(work, tf.constant)
        ops = _tensorflow_ops(xla)
        adam = snt.optimizers.Adam(RATE)
        weights = [tf.Variable(weight) for weight in work.weights()]

        def unroll(x: Array, state: Arrays, batches: Array) -> Unrolled:
            def body(t: Array, total: Array, x: Array, state: Arrays) -> tuple[Array, Array, Array, Arrays]:
                term, x, state = work.advance(ops, weights, self.data, x, state, batches[t])
                return t + 1, total + term, x, state

            carry = 0, 0.0, x, state
            with tf.GradientTape() as tape:
                if xla:
                    carry = tf.while_loop(lambda t, *_: t < UNROLL, body, carry, maximum_iterations=UNROLL)
                else:
                    for _ in range(UNROLL):
                        carry = body(*carry)
                _, total, x, state = carry
                last_term, _ = work.evaluate(ops, self.data, x, batches[UNROLL])
                total += last_term
            gradients = tape.gradient(total, weights)
            adam.apply(gradients, weights)
            return Unrolled(gradients, x, state)

        self.unroll = tf.function(unroll, autograph=False, jit_compile=xla)


class _AdamState(NamedTuple):
    weights: Arrays
    means: Arrays
    squares: Arrays
    number: Array  # of the next update


class Jax(_Peer):
    """JAX, with `scan` under `jit`."""

    def __init__(self, work: Workload) -> None:
        import jax
        import jax.numpy as jnp

        super().__init__(work, jnp.asarray)
        ops = _jax_ops()

        def meta_loss(weights: Arrays, data: Arrays, x: Array, state: Arrays, batches: Array) -> tuple[Array, Array]:
            def body(carry: Arrays, batch: Array) -> tuple[Arrays, Array]:
                x, state = carry
                term, x, state = work.advance(ops, weights, data, x, state, batch)
                return [x, state], term

            (x, state), terms = jax.lax.scan(body, [x, state], batches[:-1])
            last_term, _ = work.evaluate(ops, data, x, batches[-1])
            return terms.sum() + last_term, (x, state)

        @jax.jit
        def train(adam: _AdamState, *arguments: Array) -> tuple[_AdamState, Unrolled]:
            gradients, (x, state) = jax.grad(meta_loss, has_aux=True)(adam.weights, *arguments)
            means = jax.tree.map(lambda m, g: m + (1 - _MEAN_DECAY) * (g - m), adam.means, gradients)
            squares = jax.tree.map(lambda v, g: v + (1 - _SQUARE_DECAY) * (g * g - v), adam.squares, gradients)
            rate = RATE * jnp.sqrt(1 - _SQUARE_DECAY**adam.number) / (1 - _MEAN_DECAY**adam.number)
            weights = jax.tree.map(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v) + _EPSILON), adam.weights, means, squares
            )
            return _AdamState(weights, means, squares, adam.number + 1), Unrolled(gradients, x, state)

        zeros = [np.zeros_like(weight) for weight in work.weights()]
        self._adam = _AdamState(work.weights(), zeros, zeros, np.float32(1))
        self._train = train

    def unroll(self, x: Array, state: Arrays, batches: Array) -> Unrolled:
        self._adam, unrolled = self._train(self._adam, self.data, x, state, batches)
        return unrolled


class PyTorch(_Peer):
    """Eager PyTorch."""

    def __init__(self, work: Workload) -> None:
        import torch

        super().__init__(work, torch.from_numpy)
        torch.set_flush_denormal(True)
        self._work = work
        self._ops = _torch_ops()
        self._weights = [torch.tensor(weight, requires_grad=True) for weight in work.weights()]
        self._adam = torch.optim.Adam(self._weights, RATE, foreach=True)

    def unroll(self, x: Array, state: Arrays, batches: Array) -> Unrolled:
        total = 0
        for batch in batches[:-1]:
            term, x, state = self._work.advance(self._ops, self._weights, self.data, x, state, batch)
            total += term
        last_term, _ = self._work.evaluate(self._ops, self.data, x, batches[-1])
        self._adam.zero_grad()
        (total + last_term).backward()
        self._adam.step()
        return Unrolled([weight.grad for weight in self._weights], x.detach(), [part.detach() for part in state])


def _same_names(module: object, names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split()}


def _tensorflow_ops(xla: bool) -> Ops:
    import tensorflow as tf

    def value_and_grad(function: Callable[[Array], Array], x: Array, keep_graph: bool) -> tuple[Array, Array]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = function(x)
        return value, tape.gradient(value, x)

    return Ops(
        **_same_names(tf, "split reshape square sigmoid tanh exp stack broadcast_to"),
        rsqrt=tf.math.rsqrt,
        mean=tf.reduce_mean,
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


def _jax_ops() -> Ops:
    import jax
    import jax.numpy as jnp

    return Ops(
        **_same_names(jnp, "reshape square tanh sum mean log exp clip concat stack broadcast_to matvec"),
        rsqrt=jax.lax.rsqrt,
        split=lambda array, sizes: jnp.split(array, np.cumsum(sizes)[:-1]),
        sigmoid=jax.nn.sigmoid,
        take=lambda array, batch: array[batch],
        constant=jax.lax.stop_gradient,
        as_float=lambda array: array.astype("f"),
        affine=lambda w, rows, b: w.T @ rows + b[:, None],
        cross_entropy=lambda logits, labels: -jnp.sum(labels * jax.nn.log_softmax(logits)) / len(labels),
        value_and_grad=lambda function, x, keep_graph: jax.value_and_grad(function)(x),
    )


def _torch_ops() -> Ops:
    import torch

    def value_and_grad(function: Callable[[Array], Array], x: Array, keep_graph: bool) -> tuple[Array, Array]:
        if not x.requires_grad:
            x = x.detach().requires_grad_()
        value = function(x)
        (gradient,) = torch.autograd.grad(value, x, create_graph=keep_graph)
        return value, gradient

    return Ops(
        **_same_names(torch, "split reshape square sigmoid tanh sum mean log exp rsqrt clip concat stack broadcast_to"),
        matvec=lambda w, x: (w @ x[..., None])[..., 0],
        take=lambda array, batch: array.index_select(0, batch),
        constant=torch.detach,
        as_float=torch.Tensor.float,
        affine=lambda w, rows, b: torch.addmm(b[:, None], w.T, rows),
        cross_entropy=torch.nn.functional.cross_entropy,
        value_and_grad=value_and_grad,
    )


Maker = Callable[[Workload], Implementation]

# By name: the package that it needs, and how to make it.
PEERS: dict[str, tuple[str, Maker]] = {
    "TensorFlow graph": ("tensorflow", partial(TensorFlow, xla=False)),
    "XLA": ("tensorflow", partial(TensorFlow, xla=True)),
    "JAX": ("jax", Jax),
    "PyTorch": ("torch", PyTorch),
}
