"""The fused kernel against the plain TensorFlow definition."""

import itertools
import math
import os
import shutil
import time
import weakref
from pathlib import Path

import numpy as np
import optree
import pytest
import tensorflow as tf
import torch
from hypothesis import given
from hypothesis import strategies as st
from parameterized import parameterized

import l2l
import problems
from l2l._support.naming import flattened
from l2l.frameworks.torch.arrays import TORCH
from l2l.kernels.feature_stack import FeatureStack
from l2l.kernels.stack import Derivatives, Stack
from l2l.kernels.vectors import FEATURES, TILE
from l2l.nets import Context
from l2l.nets.built_in.feature_mlp import FeatureMLP
from l2l.nets.initializers import initial_weights
from l2l.nets.layers import Layer, LayeredRule
from l2l.nets.modules.rule_net import SONNET_INITIALIZERS, RuleNet
from tests.helpers import BACKENDS, ROOT, assert_close, lstm, python


class Bare(LayeredRule):
    def columns(self, shape):
        return shape[1]

    def encode(self, xp, gradient, memory, context):
        return gradient, memory

    def decode(self, xp, outputs, memory, shape):
        return outputs


def bare_net(inputs, layers):
    rule = Bare(inputs, [Layer(f"layer_{i}", *layer) for i, layer in enumerate(layers)])
    return RuleNet(rule, flattened(initial_weights(None, rule.shapes, SONNET_INITIALIZERS)))


def by_definition(net, inputs, d_outputs):
    inputs, outputs = tf.constant(inputs), []
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        state = net.initial_state(inputs[0])
        for own in tf.unstack(inputs):
            output, state = net(own, state)
            outputs.append(output)
        outputs = tf.stack(outputs)
    *d_weights, d_inputs = (g.numpy() for g in tape.gradient(outputs, [*net.weights, inputs], tf.constant(d_outputs)))
    return {"outputs": outputs.numpy(), "d_inputs": d_inputs, "d_weights": dict(enumerate(d_weights))}


def by_kernel(net, inputs, d_outputs, derivatives):
    stack, steps = Stack(net.rule), range(len(inputs))
    stack.begin(
        [weight.numpy() for weight in net.weights], stack.initial_cells(inputs.shape[2]), len(steps), derivatives
    )
    found = {"outputs": np.stack([stack.forward(t, inputs[t]) for t in steps])}
    if derivatives == Derivatives.FIRST:
        stack.replay(d_outputs)
    else:
        found["d_inputs"] = np.stack([stack.backward(t, d_outputs[t]) for t in reversed(steps)][::-1])
    return found | {"d_weights": dict(enumerate(stack.weight_gradients()))}


LAYERS = st.lists(
    st.tuples(st.sampled_from(["lstm", "tanh", "elu", "linear"]), st.integers(1, 23)), min_size=1, max_size=3
)
COUNTS = st.sampled_from([1, TILE - 1, TILE, TILE + 1, 23 * TILE + 5]) | st.integers(1, 3 * TILE)


@given(st.integers(1, 9), LAYERS, COUNTS, st.sampled_from([1, 2, 3, 12]), st.sampled_from([0, 1e-30, 1e-3, 1, 5]))
def test_any_stack(width, layers, count, steps, size):
    tf.random.set_seed(0)
    net, random = bare_net(width, layers), np.random.default_rng(count)
    inputs = (size * random.normal(size=(steps, width, count))).astype("f")
    d_outputs = random.normal(1, size=(steps, layers[-1][1], count)).astype("f")
    expected = by_definition(net, inputs, d_outputs)
    for derivatives in (Derivatives.FIRST, Derivatives.SECOND):
        found = by_kernel(net, inputs, d_outputs, derivatives)
        for key in found:
            for a, b in zip(tf.nest.flatten(found[key]), tf.nest.flatten(expected[key]), strict=True):
                np.testing.assert_allclose(a, b, rtol=0, atol=1e-4 * np.abs(b).max() + 1e-28)


@given(st.sampled_from([1e10, -1e30, np.inf, -np.inf, np.nan, 1e-42]), st.integers(1, 9), COUNTS, st.integers(0, 2))
def test_an_extreme_gradient_acts_as_in_tensorflow_and_on_its_own_coordinate(value, size, count, step):
    tf.random.set_seed(0)
    net = bare_net(1, [("lstm", size), ("lstm", 3), ("linear", 1)])
    inputs = np.random.default_rng(count).normal(size=(3, 1, count)).astype("f")
    inputs[step, 0, count // 2] = value
    expected = by_definition(net, inputs, np.ones_like(inputs))
    assert np.isnan(expected["outputs"]).sum() == (3 - step if np.isnan(value) else 0)
    for derivatives in (Derivatives.FIRST, Derivatives.SECOND):
        found = by_kernel(net, inputs, np.ones_like(inputs), derivatives)
        assert_close(found, {key: expected[key] for key in found}, 1e-4)  # NaNs must be in the same places.


NETS = [
    lstm(layers=(), scale=0.01),
    lstm(layers=(5, 3), preprocess_name="LogAndSign", preprocess_options={"k": 5}, scale=0.01),
    lstm(layers=(2,), preprocess_name=tf.math.l2_normalize, scale=0.01),  # It must see each variable alone.
    {"net": "RNNprop"},
    {"net": "FeatureMLP"},
]


@parameterized.expand(itertools.product(NETS, [False, True]))
def test_backends_agree_from_the_middle_of_an_episode(net, second_derivatives):
    tf.random.set_seed(0)
    optimizer, problem, found = l2l.MetaOptimizer(net=net), problems.digits((3,), stddev=None), []
    for backend in BACKENDS:
        training = optimizer.meta_minimize(problem, 3, 0.0, None, second_derivatives, seed=0, backend=backend)
        take = training.step if second_derivatives else training.update  # The graph of `update` is the same for both.
        found.append({"x": take().x, "gradients": training.gradients(), "next": take().x})
    assert_close(*found, 1e-4)


LOGS = lstm(layers=(3,), preprocess_name="LogAndSign", preprocess_options={"k": 5}, scale=0.1)


@parameterized.expand(
    [
        (LOGS, {"objective": "log"}),
        (lstm(layers=(2,), scale=0.3), {"objective": "final"}),
        (LOGS, {"target": "validation"}),
        ({"net": "FeatureMLP"}, {}),
    ]
)
def test_backends_agree_on_an_lstm_beside_another_net(other, options):
    """The kernel's record of the gradients serves alone only for the training loss, and if every net has one."""
    tf.random.set_seed(0)
    optimizer, problem, found = l2l.MetaOptimizer(lstm=LOGS, other=other), problems.digits((3,), stddev=None), []
    assignments = {"lstm": ["*/w"], "other": ["*/b"]}
    for backend in BACKENDS:
        training = optimizer.meta_minimize(problem, 3, 0.0, assignments, seed=0, backend=backend, **options)
        found.append(training.gradients())
    assert_close(*found, 1e-4)


@parameterized.expand([(0.5,), (5,), (80,)])
def test_the_kernel_s_log_and_sign(k):
    sizes = np.logspace(-40, 37, 200)
    gradients = np.concatenate([sizes, -sizes, [0, np.nan]]).astype("f")
    gradients[np.abs(gradients) < np.finfo("f").tiny] = 0  # as TensorFlow reads them
    stack = Stack(Bare(2, [Layer("linear", "linear", 2)]), k)
    stack.begin([np.eye(2), np.zeros(2)], stack.initial_cells(len(gradients)), 1, Derivatives.NONE)
    exact = gradients.astype(float)
    expected = [np.maximum(np.log(np.abs(exact) + 2.0**-23) / k, -1), np.clip(exact * np.exp(k), -1, 1)]
    np.testing.assert_allclose(stack.forward(0, gradients[None]), expected, rtol=1e-6, atol=1e-7)


def test_a_stack_holds_no_state_from_before_its_unroll():
    stack, weights = Stack(Bare(1, [Layer("lstm", "lstm", 1)])), [np.ones((2, 4)), np.ones(4)]
    cells = stack.initial_cells(3)
    first = weakref.ref(cells.tiles.base)
    cells = stack.begin(weights, cells, 1, Derivatives.FIRST)
    stack.replay(stack.forward(0, np.ones((1, 3), "f"))[None])
    assert first() is not None
    stack.begin(weights, cells, 1, Derivatives.FIRST)
    assert first() is None


SHAPES = st.lists(st.lists(st.integers(0, 9), max_size=3), min_size=1, max_size=4)


@given(SHAPES, st.sampled_from([1e-9, 1e-3, 1, 1e6]))
def test_feature_mlp_on_any_shapes(shapes, size):
    shapes = [(5, 31), *map(tuple, shapes)]
    sizes = list(map(math.prod, shapes))
    random = np.random.default_rng(sizes)
    rule = FeatureMLP(layers=[5], scale=0.1)
    weights = {name: 0.3 * random.normal(size=own.shape) for name, own in rule.initial_weights().items()}
    inputs = (random.normal(size=(3, 2, sum(sizes))) * [[size], [1]]).astype("f")
    inputs[:, 0, :2] = 0
    d_steps = random.normal(size=(3, 1, sum(sizes))).astype("f")

    # The definition runs in PyTorch, which is quicker at one operation at a time, and in double precision.
    weights, exact = optree.tree_map(lambda own: torch.tensor(own, dtype=float, requires_grad=True), (weights, inputs))
    steps = []
    for shape, part in zip(shapes, exact.split(sizes, dim=2), strict=True):
        state = rule.initial_state(TORCH, part[0, 0].reshape(shape))
        steps.append(torch.zeros(3, 1, part.shape[2], dtype=float))
        for t, (gradient, value) in enumerate(part.reshape(3, 2, *shape) if part.numel() else []):
            step, state = rule.step(TORCH, weights, gradient, state, Context(value, t))
            steps[-1][t, 0] = step.flatten()
    steps = torch.cat(steps, dim=2)
    steps.backward(torch.tensor(d_steps))

    stack = FeatureStack(rule)
    arrays = [weights[name].detach().numpy() for name in rule.initial_weights()]
    stack.begin(arrays, stack.initial_memory(shapes), 3, Derivatives.SECOND)
    assert_close(np.stack([stack.forward(t, inputs[t]) for t in range(3)]), steps.detach().numpy(), 1e-5)
    d_inputs = np.stack([stack.backward(t, d_steps[t]) for t in (2, 1, 0)][::-1])
    for part in np.s_[:, 0, :2], np.s_[:, 0, 2:], np.s_[:, 1]:  # Their sizes are far apart.
        assert_close(d_inputs[part], exact.grad.numpy()[part], 1e-3)
    for name, found in zip(rule.initial_weights(), stack.weight_gradients(), strict=True):
        assert_close(found, weights[name].grad.numpy(), 1e-4)


def test_feature_mlp_gives_the_same_bits_with_helpers_that_work_ahead(monkeypatch):
    rule, random = FeatureMLP(), np.random.default_rng(0)
    weights = [random.normal(size=own.shape).astype("f") / 4 for own in rule.initial_weights().values()]
    inputs = random.normal(size=(4, 2, 12_003)).astype("f")

    def unroll(stack, steps_back):
        stack.begin(weights, stack.initial_memory([(400, 30), (3,)]), 4, Derivatives.SECOND)
        steps = [stack.forward(t, inputs[t]) for t in range(4)]
        return steps + [stack.backward(t, steps[t]) for t in steps_back]

    found = []
    for threads in (1, 2):
        monkeypatch.setattr("l2l.kernels.stack.thread_count", lambda threads=threads: threads)
        stack = FeatureStack(rule)
        unroll(stack, [3, 2])  # as an error would leave it
        found.append(b"".join(array.tobytes() for array in unroll(stack, [3, 2, 1, 0]) + stack.weight_gradients()))
    assert found[0] == found[1]


def test_stacks_that_take_turns_give_what_each_gives_alone():
    """Helpers linger from step to step, are dismissed by the other stack, and give up during the pauses."""
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape) / 4 for shape in [(21, 80), (80,)]]
    inputs = random.normal(size=(200, 1, 3000)).astype("f")
    stacks = [Stack(Bare(1, [Layer("lstm", "lstm", 20)])) for _ in range(3)]
    for stack in stacks:
        stack.begin(weights, stack.initial_cells(3000), len(inputs), Derivatives.NONE)
    expected = [stacks[0].forward(t, own) for t, own in enumerate(inputs)]
    for first in range(0, len(inputs), 5):
        for stack in stacks[1:]:
            for t in range(first, first + 5):
                time.sleep(random.choice([0, 0.003], p=[0.9, 0.1]))
                assert np.array_equal(stack.forward(t, inputs[t]), expected[t])


SCRIPT = """
import numpy as np
from l2l.kernels import threads, vectors
from l2l.kernels.stack import Derivatives, Stack
from l2l.nets.built_in.lstm import CoordinateWiseDeepLSTM
rule = CoordinateWiseDeepLSTM(layers=[20], preprocess_name="LogAndSign", preprocess_options={"k": 5})
random, stack = np.random.default_rng(0), Stack(rule)
weights = [random.normal(size=shape) / 4 for shape in [(22, 80), (80,), (20, 1), (1,)]]
inputs = random.normal(size=(3, 2, 20_001)).astype("f")
stack.begin(weights, stack.initial_cells(20_001), 3, Derivatives.FIRST)
outputs = np.stack([stack.forward(t, inputs[t]) for t in range(3)])
stack.replay(outputs)
np.save("out.npy", np.concatenate([array.ravel() for array in [outputs * 1e4, *stack.weight_gradients()]]))
print(vectors.TILE, len(threads.lead.stats.cache_hits), vectors.__file__)
"""


def run_script(**variables):
    done = python("-c", SCRIPT, **variables)
    assert done.returncode == 0, done.stderr
    return np.load("out.npy"), done.stdout.split()


def test_results_do_not_depend_on_the_thread_count_and_code_is_cached():
    one, _ = run_script(L2L_NUM_THREADS="1")
    five, (_, cache_hits, _) = run_script(L2L_NUM_THREADS="5")
    assert one.tobytes() == five.tobytes()
    assert cache_hits == "2"  # the steps and the replay


@parameterized.expand([("haswell", "+avx,+avx2,+fma", "24"), ("x86-64", "", "16")])
def test_narrower_vectors(processor, features, tile):
    if "+avx2" not in FEATURES:
        pytest.skip("it takes an x86 processor with AVX2")
    narrow, (found, *_) = run_script(NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR="numba")
    assert found == tile
    assert_close(narrow, run_script()[0], 1e-5)


def test_a_damaged_cache_is_compiled_again():
    expected, _ = run_script(L2L_NUM_THREADS="2")
    shutil.copytree(ROOT / "l2l", "l2l")
    cache = Path("l2l/kernels/__pycache__")
    for index in cache.glob("threads.lead*.nbi"):
        os.truncate(index, 0)
    for code in cache.glob("threads.follow*.nbc"):
        os.truncate(code, code.stat().st_size // 2)
    found, (*_, source) = run_script(L2L_NUM_THREADS="2")
    assert found.tobytes() == expected.tobytes()
    assert Path(source).is_relative_to(Path.cwd())
    assert any(index.stat().st_size for index in cache.glob("threads.lead*.nbi"))


def test_it_works_with_nowhere_to_cache():
    shutil.copytree(ROOT / "l2l", "l2l", ignore=shutil.ignore_patterns("__pycache__"))
    Path("l2l/kernels/__pycache__").touch()  # A file in the way stops even root, as permissions don't.
    _, (_, cache_hits, source) = run_script(XDG_CACHE_HOME=os.devnull, HOME=os.devnull, NUMBA_OPT="0")
    assert cache_hits == "0"
    assert Path(source).is_relative_to(Path.cwd())
