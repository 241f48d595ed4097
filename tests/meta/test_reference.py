"""The original program's results, from TensorFlow 1.15."""

import itertools
import json
from functools import cache

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from tests.helpers import BACKENDS, ROOT, assert_close, lstm
from tests.meta import oracle

FOLDER = ROOT / "tests/reference"
REFERENCE = json.loads((FOLDER / "meta-optimizer.json").read_text())
CASES = {case["name"]: case for case in REFERENCE["cases"]}
GIVEN = {name: np.array(value) for name, value in REFERENCE["problem"].items()}
ZERO = lstm(layers=(), initializer="zeros")


def loss_of(w, b, k):
    fit = tf.reduce_sum(tf.square(tf.tanh(tf.constant(GIVEN["inputs"], w.dtype) @ w + b) - GIVEN["targets"]))
    return fit + tf.reduce_sum(tf.math.log(tf.cosh(k - GIVEN["centre"]))) + 0.01 * tf.reduce_sum(w) * tf.reduce_sum(k)


def problem():
    return loss_of(*(tf.Variable(GIVEN[name], dtype=tf.float32, name=name) for name in "wbk"))


@cache
def written_out(name, overwrite_cells):
    return oracle.training_losses(
        CASES[name], loss_of, {key: tf.constant(GIVEN[key]) for key in "wbk"}, overwrite_cells
    )


def train(training, episodes, unrolls):
    results = []
    for _ in range(episodes):
        training.reset()
        results += [training.step() for _ in range(unrolls)]
    return results


@parameterized.expand(itertools.product(CASES, BACKENDS))
@pytest.mark.filterwarnings("ignore:These variables have no net")
def test_first_unroll_matches_the_original_and_training_matches_the_spec(name, backend):
    case = CASES[name]
    nets = {key: net | {"net_path": FOLDER / "legacy" / name / f"{key}.l2l"} for key, net in case["nets"].items()}
    optimizer = l2l.MetaOptimizer(**nets)
    assert_close({key: weights for key, weights in optimizer.save().items() if weights}, case["weights"], 1e-7)
    options = {key: case[key] for key in ("len_unroll", "net_assignments", "second_derivatives")}
    training = optimizer.meta_minimize(problem, learning_rate=0.01, backend=backend, **options)
    assert training.backend == backend

    gradients, result = training.gradients(), training.update()
    found = {"loss": result.loss, "fx": result.fx, "x": result.x, "meta_gradients": gradients}
    assert_close(found, case["first_unroll"], 1e-4)
    assert_close([result.fx for result in train(training, 2, 3)], written_out(name, overwrite_cells=False), 1e-5)


@parameterized.expand(list(CASES))
def test_the_originals_training_is_the_spec_with_its_cells_overwritten(name):
    assert_close(written_out(name, overwrite_cells=True), np.ravel(CASES[name]["training_fx"]), 1e-5)


@parameterized.expand(BACKENDS)
def test_torch_result(backend):
    training = l2l.MetaOptimizer(net=ZERO).meta_minimize(problems.simple(), 5, learning_rate=0.01, backend=backend)
    result = train(training, 1, 2)[-1]
    assert result.fx == pytest.approx(0.7325327, abs=5e-5)
    assert result.x["x"] == pytest.approx(0.8559, abs=5e-5)


@parameterized.expand(BACKENDS)
def test_convergence(backend):
    training = l2l.MetaOptimizer(net=ZERO).meta_minimize(problems.simple(), 20, learning_rate=0.01, backend=backend)
    assert train(training, 500, 5)[-1].fx < 1e-5


ASSIGNMENTS = [
    ({"net": ZERO}, None),
    ({"net": ZERO}, [("net", ["x_0", "x_1"])]),
    ({"net": ZERO, "adam": {"net": "Adam"}}, [("net", ["x_0"]), ("adam", ["x_1"])]),
    ({"one": ZERO, "two": ZERO}, [("one", ["x_0"]), ("two", ["x_0"])]),
]


@parameterized.expand([(*case, backend) for case in ASSIGNMENTS for backend in BACKENDS])
@pytest.mark.filterwarnings("ignore:These variables have no net")
def test_assignments(nets, assignments, backend):
    optimizer = l2l.MetaOptimizer(**nets)
    training = optimizer.meta_minimize(
        problems.simple_multi_optimizer(2), 3, net_assignments=assignments, backend=backend
    )
    x = train(training, 1, 2)[-1].x
    assert x["x_0"] < 1
    assert x["x_1"] == 1 if "two" in nets else x["x_1"] < 1


@parameterized.expand(itertools.product([False, True], BACKENDS))
def test_convolution(second_derivatives, backend):
    def convolution():
        return tf.reduce_sum(snt.Conv2D(2, 4, name="conv")(tf.random.normal([3, 8, 8, 5])))

    optimizer = l2l.MetaOptimizer(
        conv={"net": "KernelDeepLSTM", "net_options": {"kernel_shape": (4, 4), "layers": (5,)}}
    )
    with pytest.warns(UserWarning, match="conv/b"):
        training = optimizer.meta_minimize(
            convolution, 3, 0.01, [("conv", ["conv/w"])], second_derivatives, backend=backend
        )
    first, second = train(training, 1, 2)
    assert first.x["conv/w"].shape == (4, 4, 5, 2)
    assert (first.x["conv/w"] != second.x["conv/w"]).all()
    assert not second.x["conv/b"].any()


@parameterized.expand(itertools.product([False, True], BACKENDS))
def test_while_loop(second_derivatives, backend):
    def squared_in_a_loop():
        x = tf.compat.v1.get_variable("x", [], initializer=tf.ones_initializer())
        return tf.while_loop(lambda t, _: t < 1, lambda t, y: (t + 1, y * y), (0, tf.identity(x)))[1]

    optimizer = l2l.MetaOptimizer(net=lstm(layers=(2,), scale=0.1))
    looped, plain = (
        optimizer.meta_loss(own, 3, second_derivatives=second_derivatives, backend=backend).gradients()
        for own in (squared_in_a_loop, problems.simple())
    )
    assert_close(looped, plain, 1e-5)


@parameterized.expand(BACKENDS)
def test_save_and_load(backend):
    net = lstm(layers=(2, 3), initializer="zeros")
    optimizer = l2l.MetaOptimizer(net=net)
    training = optimizer.meta_minimize(problems.simple(), 3, backend=backend)
    train(training, 2, 1)
    (file,) = optimizer.save("nets")
    expected = train(training, 2, 1)[-1]
    loaded = l2l.MetaOptimizer(net=net | {"net_path": file})
    found = train(loaded.meta_minimize(problems.simple(), 3, backend=backend), 2, 1)[-1]
    assert expected.fx < 0.9
    assert found.fx == pytest.approx(expected.fx, abs=5e-4)
    assert found.x["x"] == pytest.approx(expected.x["x"], abs=5e-4)
