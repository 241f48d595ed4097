import numpy as np
import torch
from torch import nn

X = torch.tensor(np.random.default_rng(0).normal(size=(32, 6)), dtype=torch.float32)
Y = torch.sin(X[:, :2] * X[:, 2:4])
WIDE = 45  # Its hidden matrix has a sharded state, in parts that aren't equal.


def new_model(width=5):
    model = nn.Sequential(nn.Linear(6, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2))
    random = np.random.default_rng(1)
    for parameter in model.parameters():
        parameter.data.copy_(torch.tensor(random.normal(0, 0.4, parameter.shape)))
    return model


def loss_of(model, rows=slice(None)):
    dtype = next(model.parameters()).dtype
    return (model(X[rows].to(dtype)).float() - Y[rows]).square().mean()


def take_steps(model, optimizer, steps=4, rows=slice(None)):
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of(model, rows).backward()
        optimizer.step()


def train(model, optimizer, steps=4, rows=slice(None)):
    take_steps(model, optimizer, steps, rows)
    return weights_of(model)


def weights_of(model):
    return dict(enumerate(parameter.detach().float().numpy().copy() for parameter in model.parameters()))
