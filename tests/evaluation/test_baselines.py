import json
import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
from l2l.baselines.base import WEIGHT_DECAYS
from l2l.baselines.tuning import tune
from tests.helpers import ROOT

AUTHORS = json.loads((ROOT / "tests/reference/baselines.json").read_text())
ARRAYS = {name: np.array(array) for name, array in AUTHORS["arrays"].items()}


NAMES = ("filter", "bias", "second_filter", "head")


def loss_of(filter, bias, second_filter, head):
    hidden = tf.tanh(ARRAYS["inputs"] @ tf.reshape(filter, [6, 9]) + bias)
    return tf.reduce_mean(tf.square(hidden @ tf.reshape(second_filter, [9, 9]) @ head - ARRAYS["targets"]))


def problem(metrics=False):
    loss = loss_of(*(tf.Variable(ARRAYS[name], name=name) for name in NAMES))
    return {"held_out_loss": loss} if metrics else loss


def entry(baseline, problem=problem, **settings):
    return l2l.evaluate(problem, baselines={"it": baseline}, optimizer="it", **{"num_epochs": 1} | settings).optimizers[
        "it"
    ]


# PyTorch's Muon orthogonalizes in bfloat16, and Prodigy's package keeps its sums in float32.
@parameterized.expand([("AdamW", 1e-9), ("ScheduleFree", 1e-9), ("Prodigy", 1e-5), ("Muon", 5e-3)])
def test_they_agree_with_their_authors_code(name, tolerance):
    expected = AUTHORS["curves"][name]
    assert expected[-1] < 0.7 * expected[0]
    found = entry(name, learning_rate=AUTHORS["rates"][name], num_steps=len(expected))
    np.testing.assert_allclose(found["curve"], expected, rtol=tolerance)


def test_schedule_free_s_metrics_are_of_its_averaged_weights():
    found = entry("ScheduleFree", learning_rate=AUTHORS["rates"]["ScheduleFree"], num_steps=20)
    assert found["metrics"]["held_out_loss"] == pytest.approx(AUTHORS["curves"]["ScheduleFree"][20], rel=1e-9)


def test_schedule_free_s_statistics_are_of_its_averaged_weights():
    def with_statistics(metrics=False):
        x = tf.Variable(1.0)
        seen = tf.Variable(0.0, trainable=False)
        count = tf.Variable(0.0, trainable=False)
        if metrics:
            return {"x": tf.identity(x), "seen": tf.identity(seen), "count": tf.identity(count)}
        seen.assign(x)
        count.assign_add(1)
        return tf.square(x)

    metrics = entry("ScheduleFree", with_statistics, learning_rate=0.1, num_steps=8)["metrics"]
    assert (metrics["seen"], metrics["count"]) == (metrics["x"], 8 + 1)


def test_muon_leaves_embeddings_to_adamw():
    def table():
        return sum(tf.reduce_sum(tf.square(tf.Variable(ARRAYS["head"], name=name))) for name in ("embeddings", "last"))

    muon, adamw = (entry(name, table, learning_rate=0.1, num_steps=5)["curve"] for name in ("Muon", "AdamW"))
    assert muon == adamw


def test_weight_decay_is_tuned_on_the_target():
    def flat_for_training(validation):
        x = tf.Variable(1.0)
        return tf.square(x) if validation else 0 * x

    found = entry("AdamW", flat_for_training, target="validation", num_steps=20, tuning_epochs=1)
    assert (found["weight_decay"] > 0, found["final_loss"] < 0.01) == (True, True)


@parameterized.expand([(3e-7,), (0.02,), (800,)])
def test_tuning_widens_its_grid(best):
    rate, option = tune(lambda tuning: abs(math.log(tuning.rate / best)) + abs(tuning.option - 0.8), (0.5, 0, 0.8))
    assert (rate, option) == (pytest.approx(best, rel=0.16), 0.8)


def test_tuning_follows_the_line_on_which_the_rate_times_the_decay_is_constant():
    def loss(tuning):
        if tuning.option < 1:
            return 3 + abs(math.log10(tuning.rate / 0.01)) - tuning.option
        return 2 * math.log10(tuning.rate * tuning.option / 0.05) ** 2 - math.log10(tuning.rate) - 1

    rate, decay = tune(loss, WEIGHT_DECAYS)
    assert (rate, decay) == (pytest.approx(0.05 * 10**0.25, rel=0.16), 1)


@parameterized.expand(
    [
        ("SGD", "SGD", {}),
        ("Nesterov", "SGD", {"momentum": 0.9, "nesterov": True}),
        ("RMSprop", "RMSprop", {}),
        ("Adam", "Adam", {}),
        ("Adam+decay", "Adam", {}),
    ]
)
def test_baselines_agree_with_keras(name, keras_name, options):
    x = tf.Variable(1.0)
    theirs = getattr(keras.optimizers, keras_name)(0.05, **options)
    for share in [1, 1, 1, 1, 2 / 3, 1 / 3] if name == "Adam+decay" else [1] * 6:
        theirs.learning_rate = 0.05 * share
        theirs.apply([2 * x], [x])

    def square(metrics=False):
        ours = tf.Variable(1.0)
        return {"x": tf.identity(ours)} if metrics else tf.square(ours)

    assert entry(name, square, learning_rate=0.05, num_steps=6)["metrics"]["x"] == pytest.approx(x.numpy(), rel=1e-4)


class PulledToTheStart(keras.optimizers.SGD):
    def build(self, variables):
        super().build(variables)
        self.starts = [self.add_variable_from_reference(own, "start") for own in variables]
        for start, variable in zip(self.starts, variables, strict=True):
            start.assign(variable)

    def update_step(self, gradient, variable, learning_rate):
        super().update_step(
            gradient + variable - self.starts[self._get_variable_index(variable)], variable, learning_rate
        )


def clipped_adamw(rate):
    schedule = keras.optimizers.schedules.CosineDecay(rate, 8)
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=1.0, global_clipnorm=0.1)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer


@parameterized.expand([(clipped_adamw,), (PulledToTheStart,)])
def test_any_keras_optimizer_takes_its_own_steps_in_every_episode(make):
    variables = [keras.Variable(ARRAYS[name], dtype="float64", name=name) for name in NAMES]
    optimizer = make(0.1)
    expected = []
    for _ in range(8):
        with tf.GradientTape() as tape:
            loss = loss_of(*(variable.value for variable in variables))
        optimizer.apply(tape.gradient(loss, [variable.value for variable in variables]), variables)
        expected.append(float(loss))
    np.testing.assert_allclose(entry(make, learning_rate=0.1, num_steps=8, num_epochs=2)["curve"], expected, rtol=1e-6)


def test_a_net_of_the_rate_is_tuned():
    def quarter():
        return 25 * tf.square(tf.Variable(1.0))

    found = entry(lambda rate: l2l.nets.Sgd(rate), quarter, num_steps=3, tuning_epochs=1)
    assert found["learning_rate"] == pytest.approx(1 / 50, rel=0.16)


@parameterized.expand(
    [
        (["Adm"], 'baselines: unknown baseline "Adm"; did you mean "Adam"'),
        ([keras.optimizers.Lion], "map labels"),
        ({"it": keras.optimizers.Lion()}, "baselines.it: .*function from a rate"),
        ({"it": lambda rate: rate}, "baselines.it: .*Keras optimizer or a net"),
        ({"L2L": "Adam"}, "label of a learned optimizer and of a baseline"),
    ]
)
def test_mistakes(baselines, message):
    with pytest.raises(l2l.UserError, match=message):
        l2l.evaluate("simple", baselines=baselines)
