"""What the nets have chosen, as each framework and an evaluation report it."""

import keras
import numpy as np
import optax
import pytest
import tensorflow as tf
import torch
from parameterized import parameterized

import l2l
import problems
from l2l.nets.built_in.horizon_mlp import HorizonMLP
from tests.frameworks.cases import LINE_START, LINE_X, LINE_Y, line_in_keras
from tests.helpers import run_l2l
from tests.pytorch.tasks import TRAINING

STEPS = 16
TAKEN = 3


def untrained_choices(net, weights, t):
    """The equations of an untrained net, for the linear model's step t."""
    unit_square = np.mean(LINE_START**2) + 1 / 18
    left = 1 - (t - 1) / STEPS
    if net == "FeedbackMLP":  # Its review was at the start.
        rate = 0.15 * t / 10 * left * (1 + (t - 1) / 100) ** -0.25
        size = rate * np.sqrt(unit_square + 0.1 * np.mean(LINE_START**2))
        signals = {"validation_signal": 0, "model_validation_signal": 0}
        return {"step_size": size, "weight_decay": -np.expm1(-0.01 * rate), "momentum": 0.9} | signals
    unit = np.sqrt(unit_square + 0.1 * np.mean(weights**2))
    momentum = 0.99 / (1 + np.exp(-2.3))
    if net == "TensorMLP":
        return {"step_size": 0.1 * unit / np.sqrt(1 + t / 100), "momentum": momentum}
    rate = 0.15 * t / 20 * left * (1 + t / 100) ** -0.25
    return {"step_size": rate * unit, "weight_decay": 0.01 * rate, "momentum": momentum}


def torch_line():
    model = torch.nn.Linear(3, 2, bias=False)
    model.weight.data = torch.tensor(LINE_START.T.copy())
    return model


def in_torch(nets):
    model = torch_line()
    optimizer = l2l.TorchOptimizer(model, nets, steps=STEPS)
    for _ in range(TAKEN):
        assert bool(optimizer.hyperparameters()) == bool(optimizer.state)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(torch.tensor(LINE_X)), torch.tensor(LINE_Y)).backward()
        optimizer.step()
    return optimizer.hyperparameters()["weight"], model.weight.detach().numpy()


def in_optax(nets):
    learned = l2l.optax_optimizer(nets, steps=STEPS)
    chain = optax.chain(optax.clip(100), learned)
    params = {"w": LINE_START}
    state = chain.init(params)
    assert learned.hyperparameters(state, params) == {}
    for _ in range(TAKEN):
        updates, state = chain.update({"w": LINE_X.T @ (LINE_X @ params["w"] - LINE_Y) / 8}, state, params)
        params = optax.apply_updates(params, updates)
    return learned.hyperparameters(state, params)["w"], np.asarray(params["w"])


def in_keras(nets):
    model = line_in_keras(nets)
    assert model.optimizer.hyperparameters() == {}
    logged = []
    log = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: logged.append(model.optimizer.hyperparameters()))
    model.fit(LINE_X, LINE_Y, epochs=TAKEN, callbacks=[log], verbose=0)
    return logged[-1][model.weights[0].path], model.get_weights()[0]


@parameterized.expand(
    [(in_torch, net) for net in ("TensorMLP", "HorizonMLP", "FeedbackMLP")]
    + [(in_optax, "HorizonMLP"), (in_keras, "FeedbackMLP")]
)
def test_they_follow_the_equations(train, net):
    chosen, weights = train(l2l.MetaOptimizer(cw={"net": net}))
    assert chosen == pytest.approx(untrained_choices(net, weights, TAKEN + 1), rel=1e-4)
    assert all(type(value) is float for value in chosen.values())


def test_general_2_s_are_near_those_that_its_next_step_takes(monkeypatch):
    taken = []
    controller = HorizonMLP.controller
    monkeypatch.setattr(HorizonMLP, "controller", lambda *given: taken.append(controller(*given)) or taken[-1])
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 10, bias=False)
    optimizer = l2l.TorchOptimizer(model, "general-2", steps=100)
    for rows in torch.randint(1000, (60, 32)):
        reported = optimizer.hyperparameters()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(TRAINING[0][rows]), TRAINING[1][rows]).backward()
        optimizer.step()
    chosen, regularization, *_ = taken[-1]
    expected = [chosen.step_size.item(), regularization.weight_decay.item(), 1 - chosen.momentum_rate.item()]
    assert list(reported["weight"].values()) == pytest.approx(expected, rel=0.1)


def shrinking_in_torch():
    """The validation loss is least at zero, and training makes the weight grow."""
    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    one = torch.ones(1, 1)
    return problems.from_torch(model, (one, 3 * one), torch.nn.MSELoss(), (one, 0 * one))


def shrinking_in_tensorflow(validation=False):
    return tf.reduce_sum(tf.square(tf.Variable([[1.0]], name="weight") - (0 if validation else 3)))


@parameterized.expand([(shrinking_in_torch,), (shrinking_in_tensorflow,)])
def test_an_evaluation_records_and_draws_them(problem):
    settings = {"num_steps": STEPS, "num_epochs": 1, "learning_rate": 0.1, "traces": True}
    comparison = l2l.evaluate(problem, baselines=[], net="FeedbackMLP", **settings)
    series = comparison.optimizers["untrained"]["hyperparameters"]["weight"]
    assert series["step"] == list(range(2, STEPS + 1))
    assert series["validation_signal"][0] == pytest.approx(1)  # Its first slope is positive.
    assert series["weight_decay"][7] > 10 * series["weight_decay"][0]
    panels = comparison.plot_learned("learned.png").axes
    assert [axes.get_ylabel() for axes in panels][:4] == ["step size", "weight decay", "momentum", "validation signal"]
    assert list(panels[0].lines[0].get_ydata()) == series["step_size"]


@parameterized.expand([(shrinking_in_torch,), (shrinking_in_tensorflow,)])
def test_a_coordinate_wise_net_s_steps_are_drawn_against_the_gradient_beside_adam_s(problem):
    """The net is Adam itself, so both curves are those of its formula."""
    adam = l2l.MetaOptimizer(cw={"net": "Adam", "net_options": {"learning_rate": 0.1}})
    comparison = l2l.evaluate(problem, adam, [], num_steps=10, num_epochs=1, learning_rate=0.1, traces=True)
    probes = comparison.optimizers["L2L"]["responses"]["weight"]
    assert [probe["step"] for probe in probes] == [2, 4, 7, 10]
    gradients = np.linspace(-12, 12, 25)  # The first gradient was −4.
    mean = (0.9 * -4 + gradients) / 1.9
    square = (0.999 * 16 + gradients**2) / 1.999
    for line in comparison.plot_learned().axes[0].lines:
        assert line.get_xydata() == pytest.approx(np.column_stack([gradients, -0.1 * mean / np.sqrt(square)]), abs=1e-5)
    with pytest.raises(l2l.UserError, match="name a learned optimizer"):
        comparison.plot_learned(label="Adam")


def test_the_command_draws_an_lstm_that_the_kernel_runs():
    flags = ["--path=quadratic", "--optimizer=L2L", "--num_steps=2", "--num_epochs=1", "--learning_rate=0.1"]
    assert "Wrote a.png" in run_l2l("evaluate", "--problem=quadratic", *flags, "--learned=a.png").stdout
