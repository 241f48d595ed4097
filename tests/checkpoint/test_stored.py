"""What version 1 of each format stored must always open. Never write these files again."""

import hashlib
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import l2l
from l2l import sweep
from tests import stored_models
from tests.frameworks.keras.models import fitted, go_on, new_model, weights_of
from tests.helpers import ROOT, assert_close, run_l2l


@pytest.fixture(autouse=True)
def stored(own_folder):
    shutil.copytree(ROOT / "tests/reference/version-1", ".", dirs_exist_ok=True)


def test_a_run_goes_on():
    done = run_l2l("train", "--num_epochs=3", "--num_steps=5", "--evaluation_epochs=1", "--save_path=trained")
    assert (done.returncode, "Resuming from epoch 2" in done.stdout) == (0, True)


def test_a_sweep_is_reported_evaluated_and_goes_on():
    assert "stopped" in run_l2l("report", "sweeps", "--csv=-").stdout
    assert run_l2l("evaluate", "--path=sweeps", "--optimizer=L2L", "--num_epochs=1").returncode == 0
    Path("stored.yaml").write_text(Path("stored.yaml").read_text().replace("epoch: 2", "epoch: 3"))
    (result,) = sweep.run("stored.yaml")
    assert [row["epoch"] for row in result.rows] == [1, 2, 3]
    assert "from epoch 2" in result.log.read_text()


def test_a_keras_model_goes_on():
    kernel = go_on(keras.models.load_model("keras/model.keras")).get_weights()[0]
    assert_close(kernel, np.load("keras/kernel_four_steps_later.npy"), 1e-4)


def test_a_keras_model_that_was_told_its_steps_goes_on():
    model = go_on(keras.models.load_model("keras/model_with_steps.keras"))
    assert_close(weights_of(model), weights_of(fitted(l2l.KerasOptimizer("general-2", steps=8), steps=8)), 1e-3)


@pytest.mark.parametrize("kind", ["checkpoint", "weights"])
def test_a_keras_optimizer_s_state_goes_on(kind):
    lstm = {"net": "RNNprop", "net_options": {"layers": [3], "input_size": 2}}
    nets = l2l.MetaOptimizer(lstm=lstm, adam={"net": "Adam"}, tensor={"net": "TensorMLP"})
    model = new_model()
    model.compile(l2l.KerasOptimizer(nets, {"lstm": ["*/kernel"], "adam": ["*/bias"], "tensor": ["*/out/*"]}), "mse")
    if kind == "checkpoint":
        tf.train.Checkpoint(model=model, optimizer=model.optimizer).read("keras/three_nets")
    else:
        model.optimizer.build(model.trainable_variables)
        model.load_weights("keras/three_nets.weights.h5")
    assert_close(go_on(model).get_weights()[0], np.load("keras/three_nets_four_steps_later.npy"), 1e-4)


def test_pretrained_weights_never_change():
    """A new name adds its line of `sha256sum` to the list."""
    paths = [*ROOT.glob("l2l/weights/*/*.l2l"), *ROOT.glob("problems/algorithmic/weights/*.safetensors")]
    found = {f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(ROOT)}" for path in paths}
    assert found == set((ROOT / "tests/reference/pretrained.sha256").read_text().splitlines())


def test_general_3_s_steps_never_change():
    """test_cf0e343.py pins those of the others."""
    assert set(l2l.checkpoint.pretrained.names()) == {*stored_models.PRETRAINED, "general-3"}
    expected = np.load(ROOT / "tests/reference/general-3-steps.npy")
    assert_close(stored_models.pretrained_steps("general-3", stored_models.PINNED_STEPS), expected, 1e-3)
