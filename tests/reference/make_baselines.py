"""Writes baselines.json with the authors' own code. It needs torch, schedulefree and prodigyopt, and not l2l."""

import json
import math
from importlib import metadata
from pathlib import Path

import numpy as np
import prodigyopt
import schedulefree
import torch

STEPS = 60
RATES = {"AdamW": 0.03, "Muon": 0.03, "ScheduleFree": 0.03, "Prodigy": 1.0}
WARM_UP = 3
WEIGHT_DECAY = 0.01


def arrays():
    random = np.random.default_rng(0)
    shapes = {
        "inputs": (20, 6),
        "targets": (20, 4),
        "filter": (2, 3, 9),
        "bias": (9,),
        "head": (9, 4),
        "second_filter": (3, 3, 9),
    }
    return {name: random.normal(size=shape).round(2) for name, shape in shapes.items()}


def share_of_rate(step):
    if step < WARM_UP:
        return (step + 1) / WARM_UP
    return (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP))) / 2


def optimizers(name, hidden, others):
    if name == "ScheduleFree":
        return [schedulefree.AdamWScheduleFree([hidden, *others], RATES[name])]
    if name == "Prodigy":
        return [prodigyopt.Prodigy([hidden, *others], RATES[name])]
    options = {"lr": RATES[name], "weight_decay": WEIGHT_DECAY}
    if name == "AdamW":
        return [torch.optim.AdamW([hidden, *others], **options)]
    return [torch.optim.Muon([hidden], adjust_lr_fn="match_rms_adamw", **options), torch.optim.AdamW(others, **options)]


def curve(name):
    given = {key: torch.tensor(array) for key, array in arrays().items()}
    first, bias, head = (own.requires_grad_() for own in (given["filter"].reshape(6, 9), given["bias"], given["head"]))
    second = given["second_filter"].reshape(9, 9).requires_grad_()

    def loss():
        return (torch.tanh(given["inputs"] @ first + bias) @ second @ head - given["targets"]).square().mean()

    chosen = optimizers(name, second, [first, bias, head])  # Muon's authors give it hidden matrices only.
    is_scheduled = name in ("AdamW", "Muon")
    schedules = [torch.optim.lr_scheduler.LambdaLR(own, share_of_rate) for own in chosen if is_scheduled]
    losses = []
    for _ in range(STEPS):
        losses.append(loss().item())
        if name == "ScheduleFree":
            chosen[0].train()
        loss().backward()
        for own in chosen:
            own.step()
            own.zero_grad()
        for schedule in schedules:
            schedule.step()
        if name == "ScheduleFree":
            chosen[0].eval()
    return losses


if __name__ == "__main__":
    reference = {
        "versions": {name: metadata.version(name) for name in ("torch", "schedulefree", "prodigyopt")},
        "arrays": {name: array.tolist() for name, array in arrays().items()},
        "rates": RATES,
        "curves": {name: curve(name) for name in RATES},
    }
    Path(__file__).with_name("baselines.json").write_text(json.dumps(reference) + "\n")
