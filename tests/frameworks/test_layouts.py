"""A layer takes the same steps, however its framework lays out its weights.

The expected steps are those of plain matrices and filters in the layout that nets were trained on.
"""

import equinox as eqx
import flax.linen as linen
import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
import pytest
import tensorflow as tf
import torch
import transformers
from flax import nnx
from parameterized import parameterized

import l2l
import problems
from tests.helpers import assert_close

STEPS = 3
KEY = jax.random.key(0)


def drawn(shapes, seed):
    random = np.random.default_rng(seed)
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


def in_optax(params, gradients):
    optimizer = l2l.optax_optimizer(steps=STEPS)
    state = optimizer.init(params)
    start = params
    for _ in range(STEPS):
        updates, state = optimizer.update(gradients, state, params)
        params = optax.apply_updates(params, updates)
    return jax.tree.leaves(jax.tree.map(jnp.subtract, params, start))


def expected_changes(shapes):
    return in_optax(drawn(shapes, 0), drawn(shapes, 1))


def check_tree(tree, shapes, to_leaves):
    """`to_leaves` lays out arrays of `shapes` as the tree's leaves."""
    structure = jax.tree.structure(tree)
    params, gradients = (structure.unflatten(to_leaves(drawn(shapes, seed))) for seed in (0, 1))
    assert [leaf.shape for leaf in jax.tree.leaves(params)] == [leaf.shape for leaf in jax.tree.leaves(tree)]
    expected = to_leaves(expected_changes(shapes))
    assert_close(dict(enumerate(in_optax(params, gradients))), dict(enumerate(expected)), 1e-3)


def reshaped_like(leaves):
    return lambda arrays: [np.reshape(array, leaf.shape) for array, leaf in zip(arrays, leaves, strict=True)]


def keras_model():
    inputs = keras.Input([4, 4, 5])
    hidden = keras.layers.DepthwiseConv2D(3, depth_multiplier=2, name="any_name")(inputs)
    hidden = keras.layers.Conv2D(1, 1, use_bias=False, name="one_channel")(hidden)
    hidden = keras.layers.Reshape([1, 4])(hidden)
    return keras.Model(inputs, keras.layers.MultiHeadAttention(2, 3)(hidden, hidden))


KERAS_SHAPES = [(3, 3, 1, 10), (10,), (1, 1, 10, 1), *[(4, 6), (6,)] * 3, (6, 4), (4,)]


def test_keras():
    model = keras_model()
    weights = model.trainable_weights
    as_weights = reshaped_like(weights)
    model.set_weights(starts := as_weights(drawn(KERAS_SHAPES, 0)))
    optimizer = l2l.KerasOptimizer(steps=STEPS)
    for _ in range(STEPS):
        optimizer.apply(list(map(tf.constant, as_weights(drawn(KERAS_SHAPES, 1)))), weights)
    found = [weight.numpy() - start for weight, start in zip(weights, starts, strict=True)]
    assert_close(dict(enumerate(found)), dict(enumerate(as_weights(expected_changes(KERAS_SHAPES)))), 1e-3)


@parameterized.expand([({},), ({"estimator": "nres", "sigma": 1e-9, "particles": 2},)])
def test_the_harness_takes_keras_s_steps(options):
    model = keras_model()
    data = drawn([(8, 4, 4, 5), (8, 1, 4)], 2)
    problem = problems.from_keras(model, tuple(data), "mse")
    found = l2l.pretrained("general").meta_loss(problem, STEPS, **options).update().x
    model.compile(l2l.KerasOptimizer("general"), "mse")
    for _ in range(STEPS):
        model.train_on_batch(*data)
    # With a single token, the queries and keys have no gradient but rounding errors.
    expected = {own.path: own.numpy() for own in model.weights if "query" not in own.path and "key" not in own.path}
    assert_close({name: found[name] for name in expected}, expected, 2e-3)


def test_meta_gradients_go_through_a_reshape():
    def problem(shape, name):
        start = drawn([(2, 2, 3, 1)], 0)[0].reshape(shape)
        return lambda: tf.reduce_sum(tf.sin(tf.Variable(start, name=name)))

    kinds = [((2, 2, 3, 1), "depthwise_kernel"), ((2, 2, 1, 3), "kernel")]
    running = [l2l.pretrained("mnist").meta_loss(problem(*kind), 3, second_derivatives=True) for kind in kinds]
    assert_close(*(own.gradients() for own in running), 1e-5)


@parameterized.expand(["linen", "nnx"])
def test_flax_s_attention(kind):
    if kind == "linen":
        tree = linen.MultiHeadAttention(2, qkv_features=6).init(KEY, jnp.ones((1, 4)))
    else:
        tree = nnx.state(nnx.MultiHeadAttention(2, 4, 6, rngs=nnx.Rngs(0)), nnx.Param)
    shapes = [(6,), (4, 6), (4,), (6, 4), (6,), (4, 6), (6,), (4, 6)]
    check_tree(tree, shapes, reshaped_like(jax.tree.leaves(tree)))


class Block(linen.Module):
    @linen.compact
    def __call__(self, hidden, _):
        hidden = linen.RMSNorm(name="norm")(hidden)
        return linen.Dense(4, use_bias=False, name="up")(hidden), None


class Scanned(linen.Module):
    @linen.compact
    def __call__(self, hidden):
        hidden = linen.Conv(4, 3, use_bias=False, name="stem")(hidden)  # Its first axis is as long as the stack.
        blocks = linen.scan(Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=3)
        return linen.Dense(2, name="tail")(blocks(name="blocks")(hidden, None)[0])


def test_layers_that_scan_has_stacked():
    shapes = [*[(4,)] * 3, *[(4, 4)] * 3, (3, 5, 4), (2,), (4, 2)]
    tree = Scanned().init(KEY, jnp.ones((1, 6, 5)))
    check_tree(tree, shapes, lambda arrays: [np.stack(arrays[:3]), np.stack(arrays[3:6]), *arrays[6:]])


def test_equinox():
    stacked = eqx.filter_vmap(lambda key: eqx.nn.Linear(2, 5, use_bias=False, key=key))(jax.random.split(KEY))
    layers = [eqx.nn.Embedding(7, 3, key=KEY), eqx.nn.Linear(3, 4, key=KEY), eqx.nn.Conv2d(2, 5, (3, 4), key=KEY)]

    def to_leaves(arrays):
        table, kernel, bias, filter, filter_bias, first, second = map(np.asarray, arrays)
        convolution = [filter.transpose(3, 2, 0, 1), filter_bias[:, None, None]]
        return [table, kernel.T, bias, *convolution, np.stack([first.T, second.T])]

    shapes = [(7, 3), (3, 4), (4,), (3, 4, 2, 5), (5,), (2, 5), (2, 5)]
    check_tree(eqx.filter([*layers, stacked], eqx.is_array), shapes, to_leaves)


@pytest.mark.parametrize("given", ["module", "parameters", "groups"])
def test_pytorch_with_or_without_the_module(given):
    layers = [torch.nn.Embedding(7, 3), transformers.Conv1D(4, 3), torch.nn.Conv2d(6, 6, 3, groups=6, bias=False)]
    model = torch.nn.Sequential(*layers)
    shapes = [(7, 3), (3, 4), (4,), (3, 3, 1, 6)]

    def as_parameters(arrays):
        return [torch.tensor(np.array(own).transpose(3, 2, 0, 1) if own.ndim == 4 else np.array(own)) for own in arrays]

    starts = as_parameters(drawn(shapes, 0))
    for parameter, start, gradient in zip(model.parameters(), starts, as_parameters(drawn(shapes, 1)), strict=True):
        parameter.data.copy_(start)
        parameter.grad = gradient
    params = {
        "module": model,
        "parameters": model.parameters(),
        "groups": [{"params": own} for own in model.parameters()],
    }
    optimizer = l2l.TorchOptimizer(params[given], steps=STEPS)
    for _ in range(STEPS):
        optimizer.step()
    for parameter, start, change in zip(
        model.parameters(), starts, as_parameters(expected_changes(shapes)), strict=True
    ):
        assert_close((parameter - start).detach().numpy(), change.numpy(), 1e-3)
