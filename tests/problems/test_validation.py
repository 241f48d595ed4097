"""Built-in problems set validation data aside from their training split."""

import numpy as np
import pytest
import tensorflow as tf
from parameterized import parameterized

import l2l
import problems
from problems.algorithmic import sample
from problems.algorithmic.parts import Part
from problems.algorithmic.parts import sample as sample_part
from problems.data.sources import Split
from problems.models import Network
from problems.supervised import _Data, _Supervised
from tests.helpers import sgd

# Each example has a row of weights to itself, and the classes are sorted.
INPUTS = np.eye(25)
CLASSES = np.array([0] * 10 + [1] * 10 + [0] * 5)


def rows_used(problem, **arguments):
    with tf.GradientTape() as tape:
        loss = problem(seed=tf.constant([0, 0]), **arguments)
    (weights,) = [variable for variable in tape.watched_variables() if variable.shape.rank == 2]
    return set(np.flatnonzero(np.abs(tape.gradient(loss, weights)).sum(axis=1)))


@parameterized.expand([("classification",), ("regression",)])
def test_steps_validation_and_the_test_split_share_no_example(name):
    np.savez("data.npz", x_train=INPUTS[:20], y_train=CLASSES[:20], x_test=INPUTS[20:], y_test=CLASSES[20:])
    problem = getattr(problems, name)("data.npz", layers=(), batch_size=500, stddev=0.1)
    steps = rows_used(problem, validation=False)
    validation = rows_used(problem, validation=True)
    assert (len(steps), len(validation)) == (16, 4)
    assert steps | validation == rows_used(problem) == set(range(20))
    assert name == "regression" or validation == {8, 9, 18, 19}

    for target, expected in (("validation", steps), ("training", set(range(20)))):
        start, end = (
            l2l.MetaOptimizer(net=sgd(rate)).meta_loss(problem, 2, seed=0, target=target).update().x["mlp/linear_0/w"]
            for rate in (0, 1)
        )
        assert set(np.flatnonzero((start != end).any(axis=1))) == expected


def test_combined_problems_pass_it_on():
    def problem(validation=False):
        return tf.Variable(2.0 if validation else 3.0)

    for combined in (problems.rescaled(problem, 1, 1), problems.ensemble([problem, problem], [0.25, 0.75])):
        assert [float(combined(validation=True)), float(combined(validation=False)), float(combined())] == [2, 3, 3]


@parameterized.expand([("badd", 7), ("rev", 2), ("progeval", 9)])
def test_an_algorithmic_task_s_parts_are_apart(task, length):
    def inputs(examples):
        return {repr(given) for given, _ in examples}

    steps, validation = (inputs(sample_part(task, length, 200, 0, 33, Part("train", own))) for own in (False, True))
    assert not steps & validation
    assert not (steps | validation) & inputs(sample(task, length, 500, 0, split="test"))


def test_the_neural_gpu_has_a_validation_loss():
    problem = problems.neural_gpu("id", length=3, maps=4, batch_size=4, curriculum=True)
    result = l2l.MetaOptimizer(net=sgd(1.0)).meta_loss(problem, 30, seed=0, target="validation").update()
    assert result.losses[-1] < result.losses[0] != result.training_losses[0]


def test_one_example_is_too_few():
    with pytest.raises(problems.ProblemError, match="at least 2"):
        problems.regression(([[1.0]], [1.0]))(validation=True)


def test_batch_normalization_s_test_metrics_use_the_training_data_s_statistics():
    """The test inputs are all far above the training inputs, which their own statistics would hide."""
    inputs = np.array([[1.0], [3.0]], np.float32)
    splits = {"train": Split(inputs, np.zeros((2, 1), "f")), "test": Split(inputs + 10, np.zeros((2, 1), "f"))}
    network = Network(channels=(), layers=(1,), activation=tf.identity, batch_norm=True, stddev=None)
    problem = _Supervised(_Data(splits), network, batch_size=2, mode="train")
    running = l2l.MetaOptimizer(net={"net": "Sgd", "net_options": {"learning_rate": 0}}).meta_loss(problem, 1, seed=0)
    first, last = (running.update().x[f"mlp/linear_{layer}/w"].item() for layer in (0, 1))
    standardized = np.array([9, 11]) * first / np.sqrt(first**2 + 0.001)
    assert running.metrics()["held_out_loss"] == pytest.approx(np.mean((last * standardized) ** 2), rel=1e-3)
