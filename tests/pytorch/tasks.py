"""PyTorch problems that other processes can import. It must not import TensorFlow."""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import problems

IMAGES, LABELS = (torch.tensor(array) for array in load_digits(return_X_y=True))
IMAGES = IMAGES.float() / 16
TRAINING, VALIDATION, TEST = ((IMAGES[rows], LABELS[rows]) for rows in torch.arange(1797).split([1000, 400, 397]))


def mlp(width=16):
    return nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))


def with_state():
    return nn.Sequential(nn.Linear(64, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.3), nn.Linear(8, 10))


def of_model(model, **options):
    return problems.from_torch(model, TRAINING, nn.CrossEntropyLoss(), VALIDATION, test_data=TEST, **options)


def noting_loss(logits, labels):
    """Leaves a file for each process that calls it, which says whether that one has TensorFlow."""
    Path(f"process-{os.getpid()}-{'tensorflow' in sys.modules}").touch()
    return nn.functional.cross_entropy(logits, labels)


def noting(width=8):
    scale = 1 + torch.rand([]) + np.random.rand()  # Each process must draw the same.
    return problems.from_torch(lambda: mlp(width), (scale * TRAINING[0], TRAINING[1]), noting_loss, VALIDATION)


def processes():
    """Whether each process that called `noting_loss` had TensorFlow."""
    return sorted(path.name.endswith("True") for path in Path().glob("process-*"))
