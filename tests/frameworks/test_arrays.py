"""The frameworks agree on each element-wise function that a file may name."""

import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch

import l2l
from l2l.frameworks.jax.arrays import JAX
from l2l.frameworks.torch.arrays import TORCH
from l2l.nets.arrays import ELEMENTWISE
from tests.helpers import lstm, python

POINTS = np.array([-7, -2.5, -0.5, 0, 0.3, 1.5, 2.5, 7], np.float32)


@pytest.mark.parametrize(("xp", "array"), [(TORCH, torch.tensor), (JAX, jnp.asarray)])
def test_elementwise_functions_are_tensorflow_s(xp, array):
    for name in ELEMENTWISE:
        expected = (getattr(tf.math, name, None) or getattr(tf.nn, name, None) or getattr(tf, name))(POINTS)
        np.testing.assert_allclose(getattr(xp, name)(array(POINTS)), expected, rtol=1e-5, atol=1e-6, err_msg=name)


class InTensorFlow(l2l.nets.Sgd):
    pass


@pytest.mark.parametrize("make", [l2l.optax_optimizer, lambda nets: l2l.TorchOptimizer(torch.nn.Linear(1, 1), nets)])
@pytest.mark.parametrize(
    ("net", "message"),
    [({"net": InTensorFlow}, "written in TensorFlow"), (lstm(preprocess_name=lambda g: g), "preprocess_name")],
)
def test_tensorflow_s_code_gets_a_clear_error_elsewhere(make, net, message):
    optimizer = l2l.MetaOptimizer(own=net)
    optimizer.save("nets")
    for source in (optimizer, "nets"):
        with pytest.raises(l2l.UserError, match=f"own: .*{message}.*l2l.nets.Rule"):
            make(source)


def test_a_framework_that_is_missing_is_named_only_when_it_is_used():
    absent = "import sys; sys.modules.update(dict.fromkeys(['torch', 'optax', 'keras', 'tensorflow']))"
    done = python("-c", f"{absent}; from l2l import *; TorchOptimizer([])")
    assert "l2l.TorchOptimizer needs torch, which is not installed" in done.stderr
