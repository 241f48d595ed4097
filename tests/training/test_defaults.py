"""What a user gets who names no option."""

import json
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from l2l.specs.settings import train_settings
from l2l.training.trainer import Trainer
from tests.helpers import assert_close, run_l2l, sgd

QUICK = {"num_steps": 4, "num_epochs": 2, "evaluation_epochs": 1}


def evaluated(*flags):
    done = run_l2l("evaluate", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["optimizers"]


def test_on_digits_the_default_net_beats_tuned_adamw_and_the_lstm_tuned_adam():
    """Both have a fraction of their default episodes."""
    done = run_l2l("train", "--problem=digits", "--save_path=mlp", "--num_epochs=25")
    assert re.search(r"epoch 25 of 25: validation loss .*, 0 s left", done.stdout)
    lstm = ["--net=CoordinateWiseDeepLSTM", "--evaluation_period=50"]
    run_l2l("train", "--problem=digits", "--save_path=lstm", "--num_epochs=150", *lstm)
    found = evaluated(
        "--path=mlp", "--path=lstm=lstm", "--baselines=Adam,AdamW", "--num_epochs=20", "--tuning_epochs=2"
    )
    assert found["L2L"]["metrics"]["held_out_loss"] < found["AdamW"]["metrics"]["held_out_loss"]
    assert found["lstm"]["final_loss"] < found["Adam"]["final_loss"]


def apart(validation=False):
    return tf.square(tf.Variable(0.0) - (0.5 if validation else 1.0))


def from_an_iterator():
    batches = iter(tf.data.Dataset.range(10**6, output_type=tf.float32))
    return lambda: tf.square(tf.Variable(1.0) - tf.sin(next(batches)))


@parameterized.expand(
    [
        ({"problem": apart}, {"target": "validation", "second_derivatives": True, "descent": "soap"}),
        ({"problem": apart, "recipe": "recommended"}, {"target": "validation", "descent": "adam"}),
        ({"problem": apart, "recipe": "original"}, {"target": "training", "second_derivatives": False}),
        ({"problem": [apart, "simple"]}, {"target": "training"}),
        ({"problem": apart, "evaluation_problem": "simple"}, {"target": "training"}),
        ({"problem": from_an_iterator}, {"second_derivatives": False}),
        ({"problem": "simple", "net_options": {"layers": [300]}}, {"descent": "adam"}),
    ]
)
@pytest.mark.filterwarnings("ignore:The seed can't fix")
def test_what_a_run_chooses_for_itself(written, expected):
    settings = dict(Trainer(train_settings(written)).settings)
    assert {name: settings[name] for name in expected} == expected


def test_the_original_recipe_has_the_original_s_flags_and_net():
    trainer = Trainer(train_settings({"problem": "digits", "recipe": "original"}))
    flags = {"num_epochs": 10000, "unroll_length": 20, "learning_rate": 0.001, "evaluation_period": 1000}
    assert dict(trainer.settings).items() >= (flags | {"clip_norm": None, "schedule": "constant"}).items()
    options = trainer.optimizer.describe("cw").net_options
    assert (options["preprocess_options"], options["scale"]) == ({"k": 5}, 0.01)


@parameterized.expand(
    [
        ({}, {"cw": "FeatureMLP"}),
        ({"net_options": {"layers": [2]}}, {"cw": "CoordinateWiseDeepLSTM"}),
        ({"problem": "simple-multi"}, {"cw": "CoordinateWiseDeepLSTM", "adam": "Adam"}),
    ]
)
def test_the_default_nets(written, expected):
    nets = Trainer(train_settings({"problem": apart} | written)).optimizer.nets
    assert {net_id: type(net).__name__ for net_id, net in nets.items()} == expected


def test_a_loss_may_be_negative():
    history = l2l.train(lambda: tf.square(tf.Variable(1.0)) - 5, **QUICK).history
    assert history[-1]["evaluation_loss"] < history[0]["evaluation_loss"] < 0


def test_the_history_s_columns_hold_what_they_say():
    nets = {"sgd": sgd(0.25), "idle": {"net": "FeatureMLP", "net_options": {"scale": 0.0}}}
    start, end = l2l.train(apart, nets=nets, net_assignments=dict.fromkeys(nets, "*"), **QUICK).history
    x = 1 - 0.5 ** np.arange(4)
    assert (start["epoch"], start["evaluation_loss"]) == (0, pytest.approx(np.mean((x - 0.5) ** 2)))
    assert (end["training_loss"], end["validation_loss"]) == pytest.approx(
        [np.mean((x - goal) ** 2) for goal in (1, 0.5)]
    )


class Descent(l2l.nets.Rule):
    def initial_weights(self):
        return {"rate": 0.5}

    def step(self, xp, weights, gradient, state, context):
        return -weights["rate"] * gradient, state


def test_a_run_that_gains_nothing_says_so_and_keeps_its_last_nets_too(capsys):
    """The first rate is the best for x², and training on a flatter problem raises it."""
    result = l2l.train(lambda: 0.1 * tf.square(tf.Variable(1.0)), evaluation_problem="simple", net=Descent, **QUICK)
    assert "no better than it began, at an evaluation loss of 0.25" in capsys.readouterr().out
    best, last = (l2l.MetaOptimizer.load(result.path / name).save()["cw"]["net"]["rate"] for name in (".", "last"))
    assert best == 0.5 < last


def test_nets_that_stay_at_chance_say_so():
    with pytest.warns(UserWarning, match="not learned to lower the loss"):
        l2l.train("digits", recipe="original", progress=False, **QUICK)


def test_evaluate_has_adamw_muon_and_the_pretrained_optimizer():
    settings = {"num_steps": 2, "num_epochs": 1, "learning_rate": 0.1}
    found = l2l.evaluate(apart, **settings).optimizers
    assert list(found) == ["general-3", "SGD", "Nesterov", "RMSprop", "Adam", "Adam+decay", "AdamW", "Muon"]
    assert found["SGD"]["curve"] == pytest.approx([0.25, 0.09])
    assert (
        l2l.evaluate(apart, "general-3", [], num_steps=2, num_epochs=1).optimizers["L2L"]["curve"]
        == found["general-3"]["curve"]
    )


def test_an_untrained_net_is_labelled_so():
    flags = ["--optimizer=L2L", "--num_steps=2", "--num_epochs=1"]
    assert (list(evaluated(*flags, "--net=FeatureMLP")), list(evaluated(*flags))) == (["untrained"], ["general-3"])
    assert "mine (untrained)" in str(l2l.evaluate(apart, {"mine": l2l.MetaOptimizer()}, [], num_steps=2, num_epochs=1))


def test_evaluate_takes_a_run_s_own_problem():
    problem = "--problem={name: quadratic, options: {batch_size: 2}}"
    run_l2l("train", problem, "--num_steps=3", "--num_epochs=1", "--save_path=run")
    flags = ["--optimizer=L2L", "--num_epochs=1"]
    assert evaluated("--path=run", *flags) == evaluated("--path=run", problem, "--num_steps=3", *flags)
    assert len(evaluated("--path=run/last", "--num_steps=5", *flags)["L2L"]["curve"]) == 5


@parameterized.expand(
    [
        (apart, "Python object"),
        ("tests.training.test_defaults:apart", "give --problem tests.training.test_defaults:apart"),
        (None, "don't come from a run"),
    ]
)
def test_or_else_it_asks_for_one(problem, message):
    if problem:
        l2l.train(problem, save_path="run", **QUICK)
    else:
        l2l.MetaOptimizer().save("run")
    done = run_l2l("evaluate", "--path=run")
    assert (done.returncode, message in done.stderr) == (2, True)


def test_no_figure_gains_by_a_blow_up():
    def sometimes_steep():
        return tf.Variable(tf.random.uniform([], 0.5, 2.5), trainable=False) * tf.square(tf.Variable(1.0))

    optimizers = {"fast": l2l.MetaOptimizer(net=sgd(0.5))}
    comparison = l2l.evaluate(sometimes_steep, optimizers, ["SGD"], learning_rate=0.01, num_steps=40, num_epochs=20)
    fast = comparison.optimizers["fast"]
    assert 0 < fast["diverged"] < 20
    assert np.isfinite(fast["curve"]).all()
    assert (fast["final_loss"], fast["against"]["differences"], fast["against"]["steps_to_reach"]) == (None, {}, None)
    assert re.search(r"fast +diverged", str(comparison))


def test_without_test_data_no_number_is_called_held_out():
    def model():
        return keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])

    data = np.ones((4, 2)), np.ones((4, 1))
    comparison = l2l.evaluate(problems.from_keras(model, data, "mse", data), "mnist", [], num_steps=2, num_epochs=1)
    assert list(comparison.optimizers["L2L"]["metrics"]) == ["validation_loss"]
    assert "flatter" in str(comparison)


def test_a_variable_has_a_net_or_is_frozen_on_purpose():
    def problem():
        return tf.square(tf.Variable(1.0, name="a")) + tf.square(tf.Variable(1.0, name="b"))

    with pytest.raises(l2l.UserError, match=r'no net.*: b\. .*"frozen"'):
        l2l.train(problem, net_assignments={"cw": ["a"]}, **QUICK)
    assert not list(Path().iterdir())
    result = l2l.train(problem, net_assignments={"cw": ["a"], "frozen": ["b"]}, **QUICK)
    assert_close(l2l.MetaOptimizer.load(result.path).meta_loss(problem, 2).update().x["b"], 1.0, 0)
    with pytest.raises(l2l.UserError, match=r"no net.*: c\."):
        l2l.evaluate(lambda: problem() + tf.Variable(0.0, name="c"), result.path, [])


def test_the_version():
    assert re.fullmatch(r"l2l \d+\.\d+\.\d+\n", run_l2l("--version").stdout)
