import copy

import numpy as np
import pytest
import torch
from parameterized import parameterized
from torch import nn

import l2l
from tests.frameworks.torch.models import loss_of, new_model, train, weights_of
from tests.helpers import ROOT, assert_close, sgd


def plain_sgd():
    return l2l.MetaOptimizer(net=sgd(1.0))


def weights_after(taken, **options):
    model = new_model()
    return train(model, l2l.TorchOptimizer(model, **options), taken)


def groups_of(model, decay):
    return [{"params": model[0].parameters(), "lr": 0.3}, {"params": model[2:].parameters(), "weight_decay": decay}]


@parameterized.expand([(0.1,), (torch.tensor(0.1),)])
def test_groups_schedulers_and_closures_act_as_on_pytorch_s_own_sgd(rate):
    ends = []
    makers = {500: lambda own: l2l.TorchOptimizer(own, plain_sgd(), rate), 0.5: lambda own: torch.optim.SGD(own, 0.1)}
    for decay, make in makers.items():
        model = new_model()
        first, later = groups_of(model, decay)
        optimizer = make([first])
        optimizer.add_param_group(later)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)

        def closure(model=model):
            model.zero_grad()
            loss = loss_of(model)
            loss.backward()
            return loss

        for _ in range(4):
            last_loss = optimizer.step(closure)
            scheduler.step()
        ends.append(weights_of(model) | {"loss": last_loss.item()})
    assert_close(*ends, 1e-6)


class Conv1D(nn.Module):
    """As in Hugging Face's GPT-2."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2, 3))


def test_a_module_gives_each_parameter_keras_s_layout():
    shapes = []

    class Spy(l2l.nets.Rule):
        def check_shape(self, shape):
            shapes.append(shape)

        def step(self, xp, weights, gradient, state, context):
            return gradient, state

    layers = [
        (nn.Linear(2, 3, bias=False), (2, 3)),
        (nn.Conv2d(2, 3, (4, 5), bias=False), (4, 5, 2, 3)),
        (nn.ConvTranspose1d(2, 3, 4, bias=False), (4, 3, 2)),
        (nn.Embedding(7, 3), (7, 3)),
        (Conv1D(), (2, 3)),
        (nn.LayerNorm((2, 3), bias=False), (2, 3)),
        (nn.Bilinear(2, 3, 4, bias=False), (2, 3, 4)),
        (nn.ParameterList([torch.ones(1, 9, 3)]), (1, 9, 3)),
    ]
    tied = nn.Linear(3, 7, bias=False)
    tied.weight = layers[3][0].weight
    model = nn.Sequential(*(layer for layer, _ in layers[:3]), tied, *(layer for layer, _ in layers[3:]))
    nets = l2l.MetaOptimizer(net={"net": Spy})
    for arguments in ({"params": model}, {"params": [{"params": model.parameters()}], "module": model}):
        shapes.clear()
        l2l.TorchOptimizer(optimizer=nets, **arguments).step()
        assert shapes == [shape for _, shape in layers]


def test_sparse_gradients_count_as_dense_ones():
    ends = []
    for sparse in (True, False):
        torch.manual_seed(0)
        table = nn.Embedding(9, 4, sparse=sparse)
        optimizer = l2l.TorchOptimizer(table)
        for _ in range(3):
            optimizer.zero_grad()
            table(torch.tensor([1, 5, 1])).square().sum().backward()
            optimizer.step()
        ends.append(weights_of(table))
    assert_close(*ends, 1e-6)


def test_a_parameter_without_a_gradient_waits_and_keeps_its_own_count():
    early, late, alone = (torch.ones(3, 2, requires_grad=True) for _ in range(3))
    both = l2l.TorchOptimizer([early, late], "general")
    one = l2l.TorchOptimizer([alone], "general")
    for step in range(5):
        for parameter in (early, late, alone):
            parameter.grad = torch.arange(6.0).reshape(3, 2) - step if parameter is early or step % 2 else None
        both.step()
        one.step()
    assert_close(late.detach().numpy(), alone.detach().numpy(), 1e-5)
    assert [int(both.state[parameter]["step"]) for parameter in (early, late)] == [5, 2]


def test_autocast_with_a_gradient_scaler():
    model = new_model()
    optimizer = l2l.TorchOptimizer(model)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**22)  # The first steps overflow, and are skipped.
    for _ in range(12):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            scaler.scale(loss_of(model)).backward()
            scaler.step(optimizer)
        scaler.update()
    taken = int(optimizer.state[model[0].weight]["step"])
    assert 3 < taken < 12
    assert_close(weights_of(model), weights_after(taken), 0.03)


@parameterized.expand([(torch.float32,), (torch.bfloat16,)])
def test_a_state_dict_carries_the_nets_and_goes_on_exactly(dtype):
    nets = l2l.MetaOptimizer(lstm={"net_path": "pretrained:mnist-lstm"}, tensor={"net_path": "pretrained:general"})
    model = new_model().to(dtype)
    optimizer = l2l.TorchOptimizer(model, nets, net_assignments={"lstm": ["*.bias"], "tensor": ["*"]})
    start = loss_of(model).item()
    train(model, optimizer)
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "saved.pt")
    copies = copy.deepcopy((model, optimizer))
    expected = train(model, optimizer)
    assert loss_of(model) < start
    assert {state.dtype for own in optimizer.state.values() for state in own.values()} == {torch.float32, torch.int32}

    saved = torch.load("saved.pt", weights_only=True)
    other = new_model().to(dtype)
    other.load_state_dict(saved["model"])
    other_optimizer = l2l.TorchOptimizer(other.parameters(), "quadratic", lr=0.1)
    other_optimizer.load_state_dict(saved["optimizer"])
    assert_close(train(other, other_optimizer), expected, 0)
    assert_close(train(*copies), expected, 0)


def test_a_state_dict_carries_how_many_steps_are_left():
    whole, resumed = new_model(), new_model()
    expected = train(whole, l2l.TorchOptimizer(whole, "general-3", steps=8), 8)
    first = l2l.TorchOptimizer(resumed, steps=8)
    train(resumed, first)
    second = l2l.TorchOptimizer(resumed)
    second.load_state_dict(first.state_dict())
    assert_close(train(resumed, copy.copy(second)), expected, 0)


@parameterized.expand([("torch.pt", None), ("torch_with_steps.pt", 8)])
def test_a_state_dict_of_version_1_goes_on(file, steps):
    saved = torch.load(ROOT / "tests/reference/version-1" / file, weights_only=True)
    model = new_model()
    model.load_state_dict(saved["model"])
    optimizer = l2l.TorchOptimizer(model, steps=steps)
    optimizer.load_state_dict(saved["optimizer"])
    name = "general-2" if steps else "general"
    assert_close(train(model, optimizer), weights_after(8, optimizer=name, steps=steps), 1e-3)


@parameterized.expand(["general", "general-2", "general-3", "mnist", "mnist-lstm"])
def test_nothing_waits_for_the_device(name):
    """Tensors on the meta device have no values, so reading one is an error."""
    model = new_model().to("meta")
    optimizer = l2l.TorchOptimizer(model, name, weight_decay=0.1, steps=5)
    for _ in range(2):
        for parameter in model.parameters():
            parameter.grad = torch.ones_like(parameter)
        optimizer.step()
    assert all(state.is_meta for own in optimizer.state.values() for state in own.values())


def test_a_large_model_is_stepped_in_parts():
    parameters = [torch.zeros(2**21 + size, requires_grad=True) for size in range(3)]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    l2l.TorchOptimizer(parameters, plain_sgd()).step()
    assert [np.unique(parameter.detach()).tolist() for parameter in parameters] == [[-1]] * 3


@parameterized.expand(["eager", "aot_eager"])
def test_a_compiled_step_is_the_plain_one(backend):
    model = new_model()
    optimizer = l2l.TorchOptimizer(model, steps=4)
    optimizer.step = torch.compile(optimizer.step, backend=backend)
    assert_close(train(model, optimizer), weights_after(4, steps=4), 0)


def test_lazy_layers():
    model = new_model()
    start = model.state_dict()
    model[0] = nn.LazyLinear(5)
    optimizer = l2l.TorchOptimizer(model, net_assignments={"cw": ["*.weight", "*.bias"]})
    optimizer.load_state_dict(optimizer.state_dict())
    model.load_state_dict(start)
    assert_close(train(model, optimizer), weights_after(4), 0)


def test_hooks_see_the_whole_state_dict_and_their_changes_are_kept():
    model = new_model()
    optimizer = l2l.TorchOptimizer(model, steps=9)
    train(model, optimizer)
    seen = []

    def rewind(_, saved):
        seen.append("l2l" in saved)
        return saved | {"state": {key: own | {"step": own["step"] - 3} for key, own in saved["state"].items()}}

    def look(optimizer):
        seen.append(optimizer.state[model[0].weight]["step"].item())
        optimizer.state[model[0].weight]["step"] += 1

    optimizer.register_load_state_dict_pre_hook(rewind)
    optimizer.register_load_state_dict_post_hook(look)
    optimizer.load_state_dict(optimizer.state_dict())
    assert (seen, optimizer.state[model[0].weight]["step"].item()) == ([True, 1], 2)


def test_capturing_a_cuda_graph_is_refused(monkeypatch):
    """No GPU is at hand, so this only shows that the step heeds what PyTorch says."""
    optimizer = l2l.TorchOptimizer(new_model())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(RuntimeError, match="not capturable"):
        optimizer.step()


def adams_state():
    model = new_model()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, 1)
    return optimizer.state_dict()


@parameterized.expand(
    [
        (lambda model: l2l.TorchOptimizer(model, 0.001), "lr="),
        (lambda model: l2l.TorchOptimizer(model, steps=0), "steps: should be greater"),
        (lambda model: l2l.TorchOptimizer(model, steps=2.5), "steps: should be .* integer"),
        (lambda model: l2l.TorchOptimizer(model, lr=-1), "lr: should be greater"),
        (lambda model: l2l.TorchOptimizer(model, net_assignments={"cw": ["0.wieght"]}), 'did you mean "0.weight"'),
        (lambda model: l2l.TorchOptimizer([torch.ones(1, dtype=torch.complex64)]).step(), '"0" is complex'),
        (lambda model: l2l.TorchOptimizer(model).load_state_dict(adams_state()), "another optimizer's"),
        (lambda model: l2l.TorchOptimizer(model).load_state_dict({"l2l": {"format_version": 3}}), "upgrade l2l"),
    ]
)
def test_mistakes(mistake, message):
    with pytest.raises(l2l.UserError, match=message):
        mistake(new_model())
