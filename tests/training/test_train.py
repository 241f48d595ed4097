"""`l2l.train`."""

import csv
import os
import signal
from pathlib import Path

import pytest
import tensorflow as tf

import l2l
import problems
from tests.helpers import assert_close, contents, lstm, run_l2l, sgd

QUICK = {"num_steps": 4, "evaluation_period": 2, "evaluation_epochs": 1, "net_options": {"layers": []}}


def towards(goal):
    return lambda: tf.square(tf.Variable(0.0) - goal + 0.1 * tf.random.normal([]))


def test_a_lambda_s_run_resumes_with_its_history(capsys):
    first = l2l.train(towards(1.0), num_epochs=2, **QUICK)
    resumed = l2l.train(towards(1.0), num_epochs=6, **QUICK)
    assert (resumed.path, "Resuming from epoch 2" in capsys.readouterr().out) == (first.path, True)
    whole = l2l.train(towards(1.0), num_epochs=6, save_path="whole", progress=False, **QUICK)
    assert capsys.readouterr().out == ""

    assert [row["epoch"] for row in resumed.history] == [0, 2, 4, 6]
    assert (resumed.history, contents(resumed.path)) == (whole.history, contents("whole"))
    on_disk = csv.DictReader((resumed.path / "history.csv").read_text().splitlines())
    assert [{name: float(cell) if cell else None for name, cell in row.items()} for row in on_disk] == resumed.history


def test_another_lambda_is_another_run():
    goal = [1.0]

    def problem():
        return tf.square(tf.Variable(0.0) - goal[0])

    first = l2l.train(problem, num_epochs=1, **QUICK)
    goal[0] = -1.0
    assert l2l.train(problem, num_epochs=1, **QUICK).path != first.path
    with pytest.raises(l2l.UserError, match="another run, whose problem is"):
        l2l.train(problem, num_epochs=1, save_path=first.path, **QUICK)


def test_it_goes_on_with_the_command_s_run_in_the_folder_that_version_1_named():
    assert (
        run_l2l("train", "--problem=simple-multi", "--recipe=original", "--num_epochs=1", "--num_steps=2").returncode
        == 0
    )
    result = l2l.train("simple-multi", recipe="original", num_epochs=2, num_steps=2)
    assert ([row["epoch"] for row in result.history], result.path) == ([0, 1, 2], Path("runs/simple-multi-36055346"))
    assert result.optimizer.meta_loss(problems.simple_multi_optimizer(), 1).update().x


def test_under_early_stopping_an_evaluation_counts_its_best_check():
    def passing(validation):
        return tf.square(tf.Variable(0.0) - 3.0) if validation else -tf.Variable(0.0)

    nets = {"sgd": sgd(0.1), "idle": lstm(layers=[], scale=0.0)}
    settings = {"num_steps": 100, "num_epochs": 1, "evaluation_epochs": 1, "objective": "early_stopping"}
    result = l2l.train(passing, target="validation", nets=nets, net_assignments=dict.fromkeys(nets, "*"), **settings)
    before_step_40 = [(0.1 * step - 3) ** 2 for step in range(30, 40)]
    assert result.history[0]["evaluation_loss"] == pytest.approx(sum(before_step_40) / 10, rel=1e-4)


def test_the_weights_are_chosen_on_the_target():
    def apart(validation):
        return tf.square(tf.Variable(0.0) - (-1.0 if validation else 1.0))

    settings = QUICK | {"net_options": {"layers": [], "initializer": "zeros"}, "num_epochs": 4, "learning_rate": 0.1}
    result = l2l.train(apart, target="validation", **settings)
    assert result.history[-1]["best_evaluation_loss"] < 1
    end = result.optimizer.meta_loss(apart, 4, target="validation").update()
    assert end.losses[:-1].mean() == pytest.approx(result.history[-1]["best_evaluation_loss"])
    assert end.training_losses[-1] > 1
    assert l2l.train(apart, target="training", **settings).path != result.path


def test_the_optimizer_has_the_best_weights_and_not_the_last():
    result = l2l.train(towards(1.0), evaluation_problem=towards(-1.0), num_epochs=6, learning_rate=0.1, **QUICK)
    assert result.history[-1]["best_evaluation_loss"] < result.history[-1]["evaluation_loss"]
    assert_close(result.optimizer.save(), l2l.MetaOptimizer.load(result.path).save(), 0)


def test_ctrl_c_saves_and_then_raises():
    calls = []

    def count():
        calls.append(None)
        if len(calls) == 40:
            os.kill(os.getpid(), signal.SIGINT)
        return 1.0

    def problem():
        return tf.square(tf.Variable(1.0)) * tf.cast(tf.numpy_function(count, [], tf.float64), tf.float32)

    with pytest.raises(KeyboardInterrupt):
        l2l.train(problem, num_epochs=12, save_path="nets", **QUICK)
    assert l2l.MetaOptimizer.load("nets").nets
    assert [row["epoch"] for row in l2l.train(problem, num_epochs=12, save_path="nets", **QUICK).history] == [
        *range(0, 13, 2)
    ]


def test_it_leaves_no_global_seed_behind():
    tf.random.set_seed(None)
    draws = []
    for _ in range(2):
        l2l.train("simple", num_epochs=1, **QUICK)
        draws.append(float(tf.random.normal([])))
    assert draws[0] != draws[1]


def test_a_mistake_writes_nothing():
    with pytest.raises(l2l.UserError, match='did you mean "num_epochs"'):
        l2l.train("simple", epochs=3)
    assert not list(Path().iterdir())
