"""Evaluation and evolution strategies need only the task contract."""

import sys

import numpy as np
import pytest

from l2l._support.validation import parse
from l2l.baselines.registry import new_baseline
from l2l.evaluation.compare import Learned, compare
from l2l.outer.estimators import EvolutionStrategies
from l2l.specs.settings import EvaluateSettings
from l2l.tasks.base import InnerOptimizer
from l2l.tasks.options import RunSize, UnrollOptions
from tests.helpers import python
from tests.tasks.numpy_task import Bowl, Descent

OPTIMIZER = InnerOptimizer({"net": Descent()}, {"net": ["x"]})
WEIGHTS = {"net": [np.array(0.5)]}


def test_a_comparison():
    settings = parse(EvaluateSettings, {"num_steps": 3, "num_epochs": 2})
    baselines = {"SGD": new_baseline("SGD", "SGD", 3)}
    learned = {"mine": Learned(OPTIMIZER, WEIGHTS)}
    entries = compare([Bowl()], learned, baselines, settings, "bowl", lambda activity, done=0: None).optimizers
    assert entries["mine"]["curve"] == [1 / 2, 1 / 8, 1 / 32]
    assert entries["mine"]["metrics"] == {"x": 7 / 8}
    assert entries["SGD"]["learning_rate"] == 1  # It reaches the minimum in one step.


def test_evolution_strategies():
    options = parse(UnrollOptions, {"estimator": "nres", "particles": 20_000, "objective": "final"})
    estimator = EvolutionStrategies(Bowl(), OPTIMIZER, options, RunSize())
    _, estimate = estimator.run(WEIGHTS, estimator.loop.start(0, None), 2, differentiate=True)
    assert estimate.gradients["net"][0] == pytest.approx(-2 * 0.5**3, rel=0.05)  # The loss is ½·(1 − rate)⁴.


def test_neither_loads_a_framework():
    done = python("-m", "tests.tasks.test_contract")
    assert done.stdout == "set()\n", done.stderr


if __name__ == "__main__":
    test_a_comparison()
    test_evolution_strategies()
    print({"tensorflow", "keras", "torch", "jax"} & sys.modules.keys())
