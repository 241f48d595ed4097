"""NumPy's start weights have the distributions of Sonnet's."""

import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l.nets.initializers import in_numpy
from l2l.nets.plain import making_plain_nets


@parameterized.expand([(None,), *((name,) for name in in_numpy(np.random.default_rng()).named)])
def test_both_libraries_draw_alike(initializer):
    def quantiles():
        config = {"net": "FeatureMLP", "net_options": {"layers": [100, 400], "initializer": initializer}}
        return np.quantile(l2l.MetaOptimizer(net=config).save()["net"]["hidden_2"]["w"], [0.01, 0.25, 0.75, 0.99])

    tf.random.set_seed(0)
    with making_plain_nets(0):
        found = quantiles()
    assert found == pytest.approx(quantiles(), rel=0.05, abs=1e-3)
