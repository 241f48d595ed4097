import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import l2l
from l2l.frameworks.jax.convolutions import with_fast_convolutions


def loss(kernels, images):
    first, grouped = kernels
    hidden = jax.lax.conv(images, first, (2, 1), "SAME")
    hidden = jax.lax.conv_general_dilated(jnp.tanh(hidden), grouped, (1, 1), "VALID", feature_group_count=2)
    return jnp.mean(hidden**2)


def example():
    random = np.random.default_rng(0)
    images, *kernels = (random.normal(size=shape).astype("f") for shape in [(5, 3, 9, 8), (4, 3, 3, 2), (6, 2, 2, 3)])
    return kernels, images


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit, jax.checkpoint])
def test_rewritten_convolutions_give_the_same_gradients(wrap):
    def gradients():
        return jax.grad(wrap(loss))(*example())

    for found, expected in zip(jax.jit(with_fast_convolutions(gradients))(), gradients(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU needs one order of axes.")
def test_the_convolutions_of_a_validation_loss_have_their_channels_last():
    kernels, images = example()
    optimizer = l2l.optax_optimizer()

    def update(state):
        return optimizer.update(kernels, state, kernels, validation=lambda kernels: jax.jit(loss)(kernels, images))

    program = jax.jit(update).lower(optimizer.init(kernels)).as_text()
    assert set(re.findall(r"dim_numbers = (\S.*?->\[.*?\])", program)) == {"[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"}
