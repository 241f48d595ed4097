"""HorizonMLP's design, in PyTorch, which has nothing to compile. Conformance tests tie the other frameworks to it."""

import numpy as np
import pytest
import torch
from parameterized import parameterized
from sklearn.datasets import load_digits
from torch import nn

import l2l
from l2l.frameworks.torch import optimizer as torch_optimizer
from l2l.frameworks.torch.arrays import TORCH
from l2l.nets.built_in.horizon_mlp import trained_score
from tests.helpers import assert_close


def step_sizes(count, steps):
    """Of the untrained net, under a constant gradient. The variable is put back to zero each time."""
    x = torch.zeros(3, requires_grad=True)
    optimizer = l2l.TorchOptimizer([x], l2l.MetaOptimizer(net={"net": "HorizonMLP"}), steps=steps)
    sizes = []
    for _ in range(count):
        x.grad = torch.ones(3)
        optimizer.step()
        sizes.append(-x[0].item())
        x.detach().zero_()
    return np.array(sizes)


def test_steps_warm_up_fall_to_zero_at_the_horizon_and_go_on_past_it():
    sizes = step_sizes(160, steps=80)
    taken = np.arange(80)
    planned = np.minimum((taken + 1) / 20, 1) * (1 - taken / 80) * (1 + (taken + 1) / 100) ** -0.25
    assert_close(sizes[60:80] / sizes[60], planned[60:] / planned[60], 0.01)
    assert sizes[0] < sizes[19] / 10
    assert 0 < sizes[81] < sizes[159] < sizes[19] / 2


def test_without_a_horizon_steps_fall_as_the_root_of_time():
    sizes = step_sizes(300, steps=None)
    assert sizes[299] / sizes[99] == pytest.approx(np.sqrt(2 / 4), rel=0.01)


@parameterized.expand(
    [(start, shape) for start in ("normal", "uniform", "orthogonal", "ones") for shape in [(64, 32), (10, 200), (9, 4)]]
)
def test_a_random_start_is_not_taken_for_trained(start, shape):
    torch.manual_seed(0)
    starts = [getattr(nn.init, f"{start}_")(torch.empty(shape)) for _ in range(20)]
    assert np.mean([trained_score(TORCH, own) for own in starts]) < 0.05


def test_trained_weights_are():
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    adam = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(100):
        adam.zero_grad()
        nn.functional.cross_entropy(model(images.float() / 16), labels).backward()
        adam.step()
    assert trained_score(TORCH, model[0].weight) > 0.8


def first_of(*others):
    """Where a matrix ends, in a model whose other tensors have these gradients."""
    gradients = [torch.eye(3), *others]
    parameters = [torch.zeros_like(own, requires_grad=True) for own in gradients]
    optimizer = l2l.TorchOptimizer(parameters, "general-2", steps=30)
    for step in range(10):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient if parameter is parameters[0] else gradient**step
        optimizer.step()
    return parameters[0].detach().numpy()


def test_each_tensor_sees_the_whole_model_even_if_it_is_stepped_in_parts(monkeypatch):
    steady, swinging = torch.ones(9, 9), -torch.ones(9, 9)
    whole = first_of(swinging)
    assert np.abs(whole - first_of(steady)).max() > 0.01 * np.abs(whole).max()
    monkeypatch.setattr(torch_optimizer.TorchOptimizer, "most_at_once", 1)
    assert_close(first_of(swinging), whole, 1e-5)


def test_it_keeps_three_numbers_for_each_weight():
    x = torch.zeros(100, 100, requires_grad=True)
    x.grad = torch.ones_like(x)
    optimizer = l2l.TorchOptimizer([x], "general-2", steps=10)
    optimizer.step()
    assert sum(own.numel() for own in optimizer.state[x].values()) < 3.01 * x.numel()
