"""Validation feedback in Keras's `fit`, under `jax.jit` and in the harness, against FeedbackMLP's equations."""

import jax
import keras
import numpy as np
import optax
import pytest
import tensorflow as tf
import torch
from parameterized import parameterized

import l2l
import problems
from l2l._support.validation import parse
from l2l.meta.tasks_of import task_of
from l2l.tasks.options import RunSize, UnrollOptions
from tests.frameworks.cases import LINE_START, LINE_X, LINE_Y, OTHER_X, OTHER_Y, fitted, line_in_keras
from tests.helpers import assert_close
from tests.nets import equations

STEPS = 16


def feedback_net(folder):
    """Saves a FeedbackMLP with random weights, and returns those."""
    random = np.random.default_rng(0)
    layer = {"w": 0.2 * random.standard_normal((56, 8), np.float32), "b": random.standard_normal(8, np.float32) / 2}
    l2l.MetaOptimizer(cw={"net": "FeedbackMLP", "net_options": {"initializer": {"linear": layer}}}).save(folder)
    return {"linear": layer}


def line_by_the_equations(weights, validates, penalty=0.0):
    """The linear model's last weights, given whether each step has validation data."""
    net = equations.FeedbackMLP(weights, 0.15, STEPS)
    w = LINE_START.astype(float)
    for has_data in validates:
        training, validation = (x.T @ (x @ w - y) / len(x) for x, y in ((LINE_X, LINE_Y), (OTHER_X, OTHER_Y)))
        w = w + net([training + 2 * penalty * w], [w], [validation] if has_data else None)[0]
    return w


@pytest.fixture
def weights(own_folder):
    return feedback_net("nets")


def test_feedback_changes_the_result(weights):
    with_it, without = (line_by_the_equations(weights, [flag] * STEPS) for flag in (True, False))
    assert np.abs(with_it - without).max() > 0.01


def test_variables_that_share_a_stack_can_take_turns_in_keras(weights):
    """Each one's steps are those of an optimizer that has it alone."""
    starts = [LINE_START, -2 * LINE_START]
    variables = [keras.Variable(start, name=f"w{number}") for number, start in enumerate(starts)]
    optimizer = l2l.KerasOptimizer("nets")
    optimizer.build(variables)
    for _ in range(3):
        for variable in reversed(variables):
            optimizer.apply([tf.constant(variable.numpy() - 1)], [variable])
    for variable, start in zip(variables, starts, strict=True):
        net = equations.FeedbackMLP(weights, 0.15, 0)
        w = start.astype(float)
        for _ in range(3):
            w = w + net([w - 1], [w], None)[0]
        assert_close(variable.numpy(), w, 1e-4)


def test_the_callback_works_with_loss_scaling_and_several_steps_in_a_call(weights):
    """Each call begins with a review, so the feedback is fresh."""
    model = line_in_keras("nets")
    model.compile(keras.optimizers.LossScaleOptimizer(model.optimizer), "mse", steps_per_execution=7)
    assert_close(fitted(model, 14), line_by_the_equations(weights, [True] * 14), 1e-4)


def test_fit_resumes_from_a_file_with_the_same_bits_and_penalties_are_no_part_of_the_feedback(weights):
    model = line_in_keras("nets", keras.regularizers.L2(0.1))
    fitted(model, 9)
    model.save("model.keras")
    end = fitted(model, STEPS - 9)
    assert_close(end, line_by_the_equations(weights, [True] * STEPS, penalty=0.1), 1e-4)
    assert_close(fitted(keras.models.load_model("model.keras"), STEPS - 9), end, 0)


def test_the_callback_may_come_and_go_and_take_a_dataset(weights):
    model = line_in_keras("nets")
    fitted(model, 5, None)
    fitted(model, 5, tf.data.Dataset.from_tensors((OTHER_X, OTHER_Y)))
    assert_close(fitted(model, 6, None), line_by_the_equations(weights, [False] * 5 + [True] * 5 + [False] * 6), 1e-4)


@parameterized.expand(
    [((OTHER_X, LINE_Y), "a row for each example"), (OTHER_X, r"should be \(x, y\)"), (iter([]), "has no batches")]
)
def test_bad_validation_data_is_explained(data, message):
    with pytest.raises(l2l.UserError, match=message):
        l2l.ValidationFeedback(data)


def test_the_callback_refuses_another_optimizer():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2)])
    model.compile("adam", "mse")
    with pytest.raises(l2l.UserError, match=r"compiled with l2l\.KerasOptimizer"):
        fitted(model, 1)


def test_under_jit_and_in_a_chain(weights):
    optimizer = optax.chain(optax.identity(), l2l.optax_optimizer("nets", steps=STEPS))

    def loss(params, x, y):
        return ((x @ params["w"] - y) ** 2).mean()

    @jax.jit
    def step(params, state):
        gradients = jax.grad(loss)(params, LINE_X, LINE_Y)
        updates, state = optimizer.update(gradients, state, params, validation=lambda at: loss(at, OTHER_X, OTHER_Y))
        return optax.apply_updates(params, updates), state

    params = {"w": LINE_START}
    state = optimizer.init(params)
    for _ in range(STEPS):
        params, state = step(params, state)
    assert_close(np.asarray(params["w"]), line_by_the_equations(weights, [True] * STEPS), 1e-4)


def in_tensorflow(validation):
    x, y = (OTHER_X, OTHER_Y) if validation else (LINE_X, LINE_Y)
    return tf.reduce_mean((x @ tf.Variable(LINE_START, name="w") - y) ** 2)


def in_pytorch(**options):
    model = torch.nn.Linear(3, 2, bias=False)
    model.weight.data = torch.tensor(LINE_START.T.copy())
    return problems.from_torch(model, (LINE_X, LINE_Y), torch.nn.MSELoss(), (OTHER_X, OTHER_Y), **options)


@pytest.mark.parametrize(
    ("problem", "particles", "has_feedback"),
    [
        (in_tensorflow, "never", True),
        (in_tensorflow, "always", True),
        (in_pytorch(), "never", True),
        (in_pytorch(), "always", True),
        (in_pytorch(feedback=False), "never", False),
    ],
)
def test_the_harness_gives_particles_feedback(problem, particles, has_feedback, weights):
    task = task_of(problem, 0, validates=True)
    optimizer = l2l.MetaOptimizer.load("nets").inner_optimizer([task], None)
    options = parse(UnrollOptions, {"estimator": "nres", "particles": 2, "compile": particles})
    loop = task.particle_loop(optimizer, options, RunSize())
    both = {"cw": [np.stack([array] * 2) for array in weights["linear"].values()]}
    episode, _ = loop.unroll(both, loop.start(0, STEPS), 10)
    episode, _ = loop.unroll(both, episode, STEPS - 10)
    (end,) = loop.variables(episode).values()
    assert ("batched" in loop.path) == (particles == "always")
    expected = line_by_the_equations(weights, [has_feedback] * STEPS)
    assert_close(end if problem is in_tensorflow else end.T, expected, 1e-4)
