"""What every problem must do."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from l2l.specs.problem_specs import FUNCTIONS
from tests.helpers import assert_close, lstm, sgd
from tests.problems.datasets import write_all

POINTS = np.random.default_rng(0).normal(size=(50, 3))
OPTIONS = {
    "simple": {},
    "simple_multi_optimizer": {"num_dims": 3},
    "quadratic": {"batch_size": 4, "distribution": "normal"},
    "ensemble": {"problems": [{"name": "quadratic", "options": {"batch_size": 2}}, "digits"], "weights": [1, 2]},
    "rescaled": {"problem": {"name": "digits", "options": {"activation": "tanh"}}, "low": 0.5, "high": 2},
    "digits": {"width": 5, "depth": 2, "activation": "relu", "stddev": None},
    "mnist": {"layers": (3,), "activation": "tanh"},
    "fashion_mnist": {"layers": (), "mode": "test"},
    "cifar10": {"conv_channels": (2,), "linear_layers": (3,), "batch_size": 8},
    "from_keras": {"model": lambda: keras.Sequential([keras.layers.Dense(3)]), "data": (POINTS, POINTS), "loss": "mse"},
    "classification": {"data": (POINTS, POINTS[:, 0] > 0)},
    "regression": {"data": (POINTS, POINTS[:, :2] ** 2)},
    "neural_gpu": {"task": "id", "length": 3, "maps": 4, "batch_size": 8, "nclass": 4, "curriculum": True},
}


def test_every_problem_is_covered():
    assert sorted([*OPTIONS, "from_torch"]) == FUNCTIONS  # That one has tests/pytorch.


@parameterized.expand(list(OPTIONS))
def test_conformance(name):
    write_all(os.environ["L2L_DATA_DIR"])
    problem = getattr(problems, name)(**OPTIONS[name])
    loss = problem()
    assert loss.shape == ()
    assert np.isfinite(loss)

    adam = l2l.MetaOptimizer(net={"net": "Adam", "net_options": {"learning_rate": 0.01}}).meta_loss(problem, 60, seed=3)
    first = adam.update()
    assert first.losses[-10:].mean() < 0.95 * first.losses[:3].mean()
    adam.reset()
    assert (adam.update().losses[0] == first.losses[0]) == name.startswith("simple")
    adam.reset(0)
    assert_close(adam.update().x, first.x, 0)

    optimizer = l2l.MetaOptimizer(net=lstm(layers=(2,), scale=0.01))
    before = optimizer.save()["net"]["linear"]["w"]
    result = optimizer.meta_minimize(problem, 2, 0.01, second_derivatives=True, seed=3).step()
    assert result.losses[0] == pytest.approx(first.losses[0], rel=1e-6)
    assert (optimizer.save()["net"]["linear"]["w"] != before).all()


def start_of(problem):
    return l2l.MetaOptimizer(net=sgd(0)).meta_loss(problem, 1, seed=0)


def test_an_ensemble_weights_and_prefixes_its_members():
    def own():
        return 2 * tf.compat.v1.get_variable("x", initializer=3.0)

    result = start_of(problems.ensemble([{"name": "simple"}, own, own], [10, 1, 0.5])).update()
    assert (result.fx, list(result.x)) == (19, ["problem_0/x", "problem_1/x", "problem_2/x"])


def test_rescaling_keeps_the_loss_and_changes_the_units():
    unrolling, starts = start_of(problems.rescaled(problems.simple(), 1e-3, 1e3)), []
    for _ in range(20):
        unrolling.reset()
        result = unrolling.update()
        assert result.fx == pytest.approx(1)
        starts.append(result.x["x"])
    assert 1e-3 <= min(starts) < 0.1 < 10 < max(starts) <= 1e3


def test_mnists_variables_and_metrics():
    write_all(os.environ["L2L_DATA_DIR"])
    unrolling = start_of(problems.mnist((20,)))
    x = unrolling.update().x
    assert {name: value.shape for name, value in x.items()} == {
        "mlp/linear_0/w": (784, 20),
        "mlp/linear_0/b": (20,),
        "mlp/linear_1/w": (20, 10),
        "mlp/linear_1/b": (10,),
    }
    assert all(0.005 < value.std() < 0.02 for value in x.values())
    assert unrolling.metrics() == pytest.approx({"held_out_loss": np.log(10), "accuracy": 0.1}, rel=0.01)


@parameterized.expand(
    [
        ("quadratic", {"num_dims": 0}, "num_dims"),
        ("quadratic", {"distribution": "cauchy"}, "known: uniform, normal"),
        ("digits", {"activation": "sigmod"}, "unknown activation"),
        ("digits", {"layers": 20}, "list of sizes"),
        ("digits", {"mode": "validation"}, "unknown mode"),
        ("ensemble", {"problems": ["simple"], "weights": [1, 2]}, "as many weights"),
        ("ensemble", {"problems": [{"name": "simple", "options": {"n": 1}}]}, "unexpected keyword"),
        ("neural_gpu", {"task": "div"}, "unknown task"),
        ("neural_gpu", {"task": "add", "length": 2}, "at least 3"),
        ("neural_gpu", {"task": "progsynth", "height": 2}, "height"),
    ]
)
def test_bad_options(name, options, message):
    with pytest.raises(problems.ProblemError, match=message):
        getattr(problems, name)(**options)
