"""Every built-in net, and a user's rule, takes the harness's steps in every framework.

Other processes have the package of `optimizers/`, and can import neither TensorFlow nor the full l2l's other needs.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

import l2l
from l2l.nets.modules.building import BUILT_IN
from tests.frameworks import cases
from tests.frameworks.keras.models import go_on, weights_of
from tests.frameworks.test_feedback import feedback_net, line_by_the_equations
from tests.helpers import ROOT, assert_close, python

VERSION_1 = ROOT / "tests/reference/version-1/keras"
KERAS_NEEDS = {"keras", "rich"}
MODULES = {"dm-sonnet": "sonnet", "scikit-learn": "sklearn", "ruamel.yaml": "ruamel"}

PROGRAM = """
import sys
sys.modules.update(dict.fromkeys({absent}))
import numpy as np, l2l
from tests.frameworks import cases
assert "installed" in l2l.__file__
np.savez("ends.npz", **cases.in_{framework}("nets"))
"""
KERAS_FILES = """
import keras
from tests.frameworks.keras.models import go_on
go_on(keras.models.load_model("{version_1}/model.keras"), 2).save("moved.keras")
np.save("fitted.npy", cases.fitted(cases.line_in_keras("feedback"), 16))
"""
IN_DOUBLE_PRECISION = """
import warnings, keras, l2l, numpy as np, torch
warnings.simplefilter("error", UserWarning)
start = 1 + np.arange(1, 5) * 1e-12
variables = [keras.Variable(start, dtype="float64") for _ in range(2)]
optimizer = l2l.KerasOptimizer(learning_rate=lambda: 1.0)
optimizer.build(variables)
gradient = torch.tensor([0, 0, 0, 1], dtype=torch.float64)
for stepped in variables, variables[:1], variables[1:]:
    optimizer.apply([gradient] * len(stepped), stepped)
np.save("ends.npy", [variable.numpy() - start for variable in variables])
"""


def requirements(path):
    return {re.match(r"[\w.-]+", line)[0] for line in tomllib.loads(path.read_text())["project"]["dependencies"]}


def run_without_tensorflow(framework, more="", **variables):
    (source,) = SdistBuilder(str(ROOT / "optimizers")).build(directory="dist", versions=["standard"])
    shutil.unpack_archive(source, "source")
    (wheel,) = WheelBuilder(str(next(Path("source").absolute().iterdir()))).build(
        directory="dist", versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall("installed")
    left_out = requirements(ROOT / "pyproject.toml") - requirements(ROOT / "optimizers/pyproject.toml")
    absent = sorted(MODULES.get(name, name) for name in left_out - KERAS_NEEDS - {"scipy"})  # JAX brings SciPy.
    assert "tensorflow" in absent
    program = PROGRAM.format(absent=absent, framework=framework) + more
    variables["PYTHONPATH"] = os.pathsep.join([str(Path("installed").absolute()), str(ROOT)])
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(np.load("ends.npz"))


@pytest.fixture(scope="module")
def harness():
    def problem(validation):
        goals = cases.VALIDATION_GOALS if validation else cases.GOALS
        variables = {name: tf.Variable(start, name=name) for name, start in cases.STARTS.items()}
        return tf.add_n([tf.nn.l2_loss(variables[name] - goal) for name, goal in goals.items()])

    optimizer = l2l.MetaOptimizer(**{net_id: config for net_id, (config, _) in cases.CASES.items()})
    bound = optimizer.meta_loss(problem, cases.STEPS, cases.ASSIGNMENTS, seed=0, target="validation")
    bound.reset(horizon=cases.HORIZON)
    return optimizer, bound.update().x


@pytest.fixture
def check(harness, own_folder):
    optimizer, expected = harness
    optimizer.save("nets")

    def check(ends):
        changes = ({name: own[name] - start for name, start in cases.STARTS.items()} for own in (ends, expected))
        assert_close(*changes, 3e-4)

    return check


def test_every_built_in_net_is_covered():
    assert BUILT_IN.keys() <= cases.CASES.keys()


@pytest.mark.parametrize("framework", ["torch", "optax"])
def test_without_keras(framework, check):
    check(run_without_tensorflow(framework))


def test_keras_on_tensorflow(harness, check):
    check(cases.in_keras(harness[0]))


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_on_other_backends_and_files_that_move_between_them(backend, check):
    weights = feedback_net("feedback")
    check(run_without_tensorflow("keras", KERAS_FILES.format(version_1=VERSION_1), KERAS_BACKEND=backend))
    assert_close(np.load("fitted.npy"), line_by_the_equations(weights, [True] * 16), 1e-4)
    kernel = weights_of(go_on(keras.models.load_model("moved.keras"), 2))[0]
    assert_close(kernel, np.load(VERSION_1 / "kernel_four_steps_later.npy"), 1e-4)


def test_keras_on_pytorch_keeps_double_precision():
    done = python("-c", IN_DOUBLE_PRECISION, KERAS_BACKEND="torch")
    assert done.returncode == 0, done.stderr
    changes = np.load("ends.npy")
    np.testing.assert_array_equal(changes[:, :3], 0)  # Those have had no gradient.
    assert (changes[:, 3] < -1e-3).all()
