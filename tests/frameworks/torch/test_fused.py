"""On a CPU, float32 takes HorizonMLP's fused step, and float64 the plain one, which is its oracle."""

import copy

import optree
import pytest
import torch
from torch import nn

import l2l
from l2l.kernels import horizon_mlp
from tests.frameworks.torch.models import new_model, train
from tests.helpers import assert_close


def of_every_layout():
    torch.manual_seed(0)
    trained = nn.Linear(40, 12)
    trained.weight.data += torch.randn(12, 1) * torch.randn(40) / 4
    layers = [
        trained,
        nn.Embedding(12, 12),
        nn.Linear(12, 12),
        nn.Linear(12, 12),
        nn.Linear(150, 140),
        nn.Linear(140, 140),
        nn.Linear(5, 30),
        nn.Linear(7, 1),
        nn.Conv2d(3, 4, 3),
        nn.Conv2d(6, 4, 1),
        nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last),
        nn.ParameterList([torch.tensor(0.5), torch.randn(6, 8)[:, ::2]]),
    ]
    return nn.ModuleList(layers)


def changes(model, steps):
    """On gradients that don't depend on the weights, so that rounding isn't magnified."""
    start = copy.deepcopy(model)
    optimizer = l2l.TorchOptimizer(model, "general-2", steps=steps)
    random = torch.Generator().manual_seed(1)
    for step in range(30):
        for number, parameter in enumerate(model.parameters()):
            gradient = (torch.randn(parameter.shape, generator=random) + 0.3) * 10.0 ** (number % 4 - 3)
            parameter.grad = None if number == step else gradient.to(parameter)
        optimizer.step()
    pairs = zip(model.parameters(), start.parameters(), strict=True)
    return dict(enumerate((after - before).detach().double().numpy() for after, before in pairs))


@pytest.mark.parametrize("steps", [None, 25, 1000])
def test_it_takes_the_plain_steps_in_every_layout(steps):
    assert_close(changes(of_every_layout(), steps), changes(of_every_layout().double(), steps), 1e-3)
    assert horizon_mlp.finish.signatures


def test_it_goes_on_from_the_plain_step_s_state():
    plain = new_model().double()
    plain_optimizer = l2l.TorchOptimizer(plain, "general-2", steps=9)
    train(plain, plain_optimizer, 4)
    model = copy.deepcopy(plain).float()
    optimizer = l2l.TorchOptimizer(model)
    saved = plain_optimizer.state_dict()
    saved["state"] = optree.tree_map(lambda leaf: leaf.float() if leaf.is_floating_point() else leaf, saved["state"])
    optimizer.load_state_dict(saved)
    assert_close(train(model, optimizer, 5), train(plain, plain_optimizer, 5), 1e-3)
