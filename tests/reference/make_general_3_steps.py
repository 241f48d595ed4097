"""Writes general-3-steps.npy, from the net's equations in NumPy."""

from pathlib import Path

import numpy as np

import l2l
from tests import stored_models as models
from tests.nets import equations

net = equations.FeedbackMLP(l2l.pretrained("general-3").save()["cw"], 0.15, models.PINNED_STEPS)
start, gradients = models.pinned_inputs()
values = [value.astype(float) for value in start.values()]
rows = []
for gradient in gradients:
    steps = net([each.astype(float) for each in gradient.values()], values)
    values = [np.asarray(value + step.reshape(value.shape)) for value, step in zip(values, steps, strict=True)]
    rows.append(models.flat(steps))
np.save(Path(__file__).with_name("general-3-steps.npy"), np.array(rows, np.float32))
