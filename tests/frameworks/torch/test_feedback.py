"""FeedbackMLP in PyTorch: its equations, its tables, and what a validation call may touch."""

import copy
import io
from functools import cache

import numpy as np
import pytest
import torch
from parameterized import parameterized
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

import l2l
from l2l.frameworks.torch.arrays import TORCH
from l2l.nets.built_in.feedback_mlp import FeedbackMLP
from l2l.nets.whitening import inverse_root
from l2l.pytorch.optimizers import loaded_net
from tests.helpers import assert_close
from tests.nets import equations

TABLE_ROWS = 1100
RANDOM = np.random.default_rng(0)
WEIGHTS = {"w": 0.1 * RANDOM.standard_normal((56, 8), np.float32), "b": 0.2 * RANDOM.standard_normal(8, np.float32)}
PATHS = [("kernel",), ("plain",)]


def optimizer_of(model, path="kernel", **options):
    net = loaded_net(FeedbackMLP(), "cw")
    weights = {f"linear/{name}": array for name, array in WEIGHTS.items()}
    net = net._replace(weights=weights, description=net.description.model_copy(update={"net": "FeedbackMLP"}))
    optimizer = l2l.TorchOptimizer(model, {"cw": net}, **options)
    assert optimizer._fused
    if path == "plain":
        optimizer._fused = None
    return optimizer


class Model(nn.Module):
    """It has a table, a filter, a matrix whose last block is short, a trained matrix, a tall one and a column."""

    def __init__(self, sparse=False):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(TABLE_ROWS, 5, sparse=sparse)
        self.filter = nn.Conv1d(5, 67, 2)
        self.trained = nn.Linear(134, 12)
        self.trained.weight.data += 0.1 * torch.randn(134)
        self.tall = nn.Linear(1030, 12, bias=False)
        self.last = nn.Linear(12, 1)

    def forward(self, seed, validation=False):
        generator = torch.Generator().manual_seed(2 * seed + validation)
        ids = torch.randint(100, [16, 3], generator=generator)
        more = torch.randn(16, 1030, generator=generator).to(self.last.bias)
        hidden = self.trained(self.filter(self.table(ids).mT).tanh().flatten(1)) + self.tall(more)
        # Smaller weights suit the validation targets, so that the signal is positive.
        return (self.last(hidden.tanh())[:, 0] - (0 if validation else ids[:, 0] % 2)).square().mean()


def train(model, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        model(step).backward()
        if optimizer.validation:
            optimizer.validation = lambda step=step: model(step, validation=True)
        optimizer.step()
    return [parameter.detach().numpy() for parameter in model.parameters()]


@cache
def by_the_equations(validates, horizon, steps=30):
    model = Model().double()
    parameters = list(model.parameters())
    orders = [[*range(2, each.dim()), 1, 0] if each.dim() > 1 else [0] for each in parameters]
    orders[0] = [0, 1]

    def arrays(tensors):
        return [tensor.detach().permute(order).numpy() for tensor, order in zip(tensors, orders, strict=True)]

    net = equations.FeedbackMLP({"linear": WEIGHTS}, 0.15, horizon or 0)
    for step in range(steps):
        training, validation = (arrays(torch.autograd.grad(model(step, flag), parameters)) for flag in (False, True))
        values = arrays(parameters)
        for value, change in zip(values, net(training, values, validation if validates else None), strict=True):
            value += change.reshape(value.shape)
    assert net.tensors[3].s > 0.5 and (not validates or net.tensors[0].shrinkage > 0)
    return [parameter.detach().numpy() for parameter in parameters]


@pytest.mark.parametrize("path", ["kernel", "plain"])
@pytest.mark.parametrize(("sparse", "validates", "horizon"), [(False, True, 25), (True, True, 40), (True, False, None)])
def test_steps_follow_the_equations(path, sparse, validates, horizon):
    model = Model(sparse)
    starts = [parameter.detach().numpy().copy() for parameter in model.parameters()]
    ends = train(model, optimizer_of(model, path, steps=horizon, validation=list if validates else None), range(30))
    for start, end, expected in zip(starts, ends, by_the_equations(validates, horizon), strict=True):
        assert_close(end - start, expected - start, 1e-3)


def test_the_inverse_root_is_within_three_percent():
    eigenvalues = torch.logspace(-3, 0, 200, dtype=torch.float64)
    assert (inverse_root(TORCH, eigenvalues.diag()).diag() * eigenvalues.sqrt() - 1).abs().max() < 0.03


@parameterized.expand(PATHS)
def test_it_resumes_with_the_same_bits(path):
    straight, stopped = Model(sparse=True), Model(sparse=True)
    expected = train(straight, optimizer_of(straight, path, steps=20, validation=list), range(20))
    optimizer = optimizer_of(stopped, path, steps=20, validation=list)
    train(stopped, optimizer, range(10))
    torch.save(optimizer.state_dict(), file := io.BytesIO())
    optimizer = l2l.TorchOptimizer(stopped, validation=list)
    optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    if path == "plain":
        optimizer._fused = None
    assert all(map(np.array_equal, train(stopped, optimizer, range(10, 20)), expected))


@parameterized.expand([(path, sparse) for (path,) in PATHS for sparse in (False, True)])
def test_rows_that_are_never_seen_keep_their_values(path, sparse):
    model = Model(sparse)
    start = model.table.weight.detach().clone()
    train(model, optimizer_of(model, path, validation=list), range(16))
    assert torch.equal(model.table.weight[100:], start[100:])
    assert (model.table.weight[:100] != start[:100]).float().mean() > 0.95


@parameterized.expand(PATHS)
def test_a_sparse_step_makes_nothing_of_the_tables_size(path):
    table = nn.Embedding(200_000, 4, sparse=True)

    def loss():
        return table(torch.randint(200_000, [8])).square().mean()

    optimizer = optimizer_of(table, path, validation=loss)
    for step in range(8):
        optimizer.zero_grad()
        loss().backward()
        if step < 7:
            optimizer.step()
    with torch.profiler.profile(profile_memory=True) as profile:
        optimizer.step()
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 20_000


@parameterized.expand([("module",), ("parameters",)])
def test_validation_is_in_evaluation_mode_and_leaves_all_as_it_was(given):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout().eval(), nn.Linear(4, 1))
    x = torch.randn(8, 3)
    modes = []

    def validation():
        modes.append([layer.training for layer in model.modules()])
        return model(x + 1).square().mean()

    optimizer = optimizer_of(model if given == "module" else model.parameters(), validation=validation)
    for _ in range(15):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        kept = [*model.buffers(), *(parameter.grad for parameter in model.parameters())]
        before = copy.deepcopy(kept)
        optimizer.step()
        assert all(map(torch.equal, [*model.buffers(), *(parameter.grad for parameter in model.parameters())], before))
        assert [layer.training for layer in model.modules()] == [True, True, True, False, True]
    assert modes == [[False] * 5] * 3


def test_nets_without_reviews_never_call_it():
    model = Model()
    optimizer = l2l.TorchOptimizer(model, "general-2", validation=lambda: pytest.fail("it was called"))
    model(0).backward()
    optimizer.step()
    assert optimizer.state


@parameterized.expand(
    [
        (lambda model: model(0).item(), "without `.item\\(\\)`; got float"),
        (lambda model: model(0).detach(), "has no gradient"),
        (lambda model: model.last.weight, r"a tensor of shape \[1, 12\]"),
    ]
)
def test_a_bad_validation_loss_is_explained_and_nothing_moves(loss, message):
    model = Model()
    optimizer = optimizer_of(model, validation=lambda: loss(model), steps=5)
    model(0).backward()
    with pytest.raises(l2l.UserError, match=message):
        optimizer.step()
    assert model.training and optimizer.param_groups[0]["steps_left"] == 5
    assert all(map(torch.equal, model.parameters(), Model().parameters()))


def test_data_in_place_of_a_function_is_refused():
    with pytest.raises(l2l.UserError, match="validation: should be a function"):
        l2l.TorchOptimizer(Model(), validation=(torch.ones(2), torch.ones(2)))


@parameterized.expand(PATHS)
def test_a_validation_loss_of_nan_is_left_out(path):
    model = Model()
    optimizer = optimizer_of(model, path, validation=lambda: model(0) * torch.nan)
    for step in range(9):
        model(step).backward()
        optimizer.step()
    assert all(parameter.isfinite().all() for parameter in model.parameters())


def digits_loss(make, factors=(), dead_units=0):
    """The training loss after 400 steps, whose losses are multiplied by `factors` by step."""
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x = x.float() / 16
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    model[0].bias.data[:dead_units] = -100
    optimizer = make(model)
    for step in range(400):
        batch = torch.randint(1400, [64])
        optimizer.zero_grad()
        (cross_entropy(model(x[batch]), y[batch]) * dict(factors).get(step, 1)).backward()
        optimizer.step()
    return cross_entropy(model(x[:1400]), y[:1400]).item()


@parameterized.expand([({5: 1000},), ({0: 1e20},)])
def test_a_spike_leaves_it_below_adamw(factors):
    adamw = digits_loss(lambda model: torch.optim.AdamW(model.parameters(), 1e-2), factors)
    assert digits_loss(lambda model: l2l.TorchOptimizer(model, steps=400), factors) < min(adamw, 1)


def test_dead_units_large_biases_do_not_stop_the_others_learning():
    assert digits_loss(lambda model: l2l.TorchOptimizer(model, steps=400), dead_units=24) < 1


@parameterized.expand(PATHS)
def test_pruned_weights_stay_zero(path):
    model = Model()
    mask = torch.rand(12, 134) < 0.2
    model.trained.weight.data *= mask
    model.trained.weight.register_hook(lambda gradient: gradient * mask)
    train(model, optimizer_of(model, path, validation=list), range(16))
    assert torch.equal(model.trained.weight != 0, mask)
