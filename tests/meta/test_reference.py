"""Outputs of the original program, on TensorFlow 1.15."""

import itertools
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from parameterized import parameterized

import l2l
from tests.helpers import BACKENDS, assert_close

FOLDER = Path(__file__).parents[1] / "reference"
REFERENCE = json.loads((FOLDER / "meta-optimizer.json").read_text())
CASES = {case["name"]: case for case in REFERENCE["cases"]}


def problem():
    given = {name: tf.constant(value, tf.float32) for name, value in REFERENCE["problem"].items()}
    w, b, k = (tf.Variable(given[name], name=name) for name in "wbk")
    fit = tf.reduce_sum(tf.square(tf.tanh(given["inputs"] @ w + b) - given["targets"]))
    return fit + tf.reduce_sum(tf.math.log(tf.cosh(k - given["centre"]))) + 0.01 * tf.reduce_sum(w) * tf.reduce_sum(k)


@parameterized.expand(itertools.product(CASES, BACKENDS))
def test_matches_the_original(name, backend):
    case = CASES[name]
    files = FOLDER / "legacy" / name
    optimizer = l2l.MetaOptimizer(
        **{key: net | {"net_path": files / f"{key}.l2l"} for key, net in case["nets"].items()}
    )
    assert_close({key: weights for key, weights in optimizer.save().items() if weights}, case["weights"], 1e-7)
    training = optimizer.meta_minimize(
        problem,
        case["len_unroll"],
        learning_rate=0.01,
        net_assignments=case["net_assignments"],
        second_derivatives=case["second_derivatives"],
        backend=backend,
    )
    assert training.backend == backend

    gradients = training.gradients()
    result = training.update()
    found = {"loss": result.loss, "fx": result.fx, "x": result.x, "meta_gradients": gradients}
    assert_close(found, case["first_unroll"], 1e-4)

    losses = []
    for _ in range(2):
        training.reset()
        losses += [training.step().fx for _ in range(3)]
    assert_close(losses, np.ravel(case["training_fx"]), 1e-4)
