"""Trials that use PyTorch, JAX or TensorFlow. Each sweep's experiments share a worker, which loads them once."""

import optuna
import pytest
import torch
from parameterized import parameterized

import l2l
from l2l import sweep


def test_arrays_as_metrics_modules_in_configs_and_loaders_with_workers():
    def fit(config):
        loader = torch.utils.data.DataLoader(torch.arange(4.0), num_workers=1, timeout=60)
        count = sum(weight.numel() for weight in config["model"].parameters())
        return {"loss": torch.full([1], count, dtype=torch.bfloat16, requires_grad=True) + sum(loader)}

    def several(config):
        return {"loss": torch.ones(2)}

    models = sweep.grid_search([torch.nn.Linear(2, 1), torch.nn.Linear(2, 2)])
    specs = {"one": {"run": fit, "config": {"model": models}}, "several": {"run": several}}
    *numbers, vector = sweep.run({name: spec | {"metric": "loss"} for name, spec in specs.items()})
    assert [trial.score for trial in numbers] == [3 + 6, 6 + 6]
    assert (vector.state, vector.cause) == ("failed", "its loss should be one number; got [1.0, 1.0]")


def test_arrays_and_named_tuples_return_from_a_checkpoint_as_they_were():
    def fit(config, trial):
        import jax
        import optax

        adam = optax.scale_by_adam()
        x = jax.numpy.ones(2, "bfloat16")
        start = {"torch": torch.zeros(1, dtype=torch.bfloat16), "key": jax.random.key(0), "adam": adam.init(x)}
        state = trial.state or start
        while True:
            key, _ = jax.random.split(state["key"])
            trial.state = state = {"torch": state["torch"].add(1), "key": key, "adam": adam.update(x, state["adam"])[1]}
            types = [str(state["torch"].dtype), str(state["adam"].mu.dtype)]
            yield {
                "torch": state["torch"],
                "draw": jax.random.uniform(key),
                "mean": state["adam"].mu[0],
                "types": types,
            }

    def spec(reports):
        return {"run": fit, "checkpoint_freq": 1, "max_failures": 0, "stop": {"training_iteration": reports}}

    sweep.run({"resumed": spec(2)})
    resumed, whole = sweep.run({"resumed": spec(4), "whole": spec(4)})
    assert resumed.cause is None
    assert (resumed.rows, resumed.result["torch"]) == (whole.rows, 4)


def test_the_seed_fixes_every_framework_s_draws_and_a_function_may_call_itself_through_python():
    def draw(config):
        import tensorflow as tf

        doubled = tf.function(lambda x: 2 * x)
        through_python = tf.function(lambda x: tf.py_function(doubled, [x], tf.float32))
        return {"torch": torch.rand([]), "tensorflow": through_python(tf.random.uniform([]))}

    spec = {"run": draw, "repeat": 2}
    first, other, again, _ = (trial.result for trial in sweep.run({"first": spec, "again": spec}, workers=2))
    assert first == again
    assert all(first[name] != other[name] for name in ("torch", "tensorflow"))


def ray_s_space():
    return pytest.importorskip("ray.tune", exc_type=ImportError).uniform(0, 1)


@parameterized.expand([(lambda: optuna.distributions.FloatDistribution(0, 1),), (ray_s_space,)])
def test_another_tool_s_space_is_refused_by_its_key(space):
    with pytest.raises(l2l.UserError, match=r"config\.net\.rate: .*undrawn"):
        sweep.run({"run": "builtins:dict", "config": {"net": {"rate": sweep.grid_search([0.5, space()])}}})
