"""What cf0e343 stored goes on as it would have there. Never write these files again."""

import json
import pickle
import re
import shlex
import shutil
import warnings
from itertools import pairwise
from pathlib import Path

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from parameterized import parameterized

import l2l
from l2l import sweep
from l2l.checkpoint import state
from l2l.checkpoint.legacy import defaults as version_1
from l2l.specs.settings import TrainSettings
from tests import stored_models as models
from tests.frameworks.keras.models import fitted, go_on, weights_of
from tests.helpers import ROOT, assert_close, contents, run_l2l

STORED = ROOT / "tests/reference/cf0e343"
ENDS = np.load(STORED / "ends.npz")


@parameterized.expand([*((name, name, None) for name in models.PRETRAINED), ("with_steps", "general-2", 200)])
def test_a_pretrained_net_s_steps_never_change(key, name, steps):
    assert_close(models.pretrained_steps(name, steps), np.load(STORED / "pretrained_steps.npz")[key], 1e-3)


def test_the_defaults_of_version_1_are_those_that_a_run_stored():
    (checkpoint,) = STORED.glob("unnamed/*/checkpoint.safetensors")
    given = {"problem": "digits", "num_steps": 6, "unroll_length": 3, "evaluation_period": 1, "evaluation_epochs": 2}
    not_stored = {"num_epochs": 10000, "log_period": 100, "compile": "auto", "recipe": "original"}
    assert version_1.DEFAULTS | given | {"recipe": "original"} == state.read(checkpoint)["settings"] | not_stored


def test_every_setting_has_a_value_in_version_1():
    """A new setting needs the value that does what version 1 did."""
    where = {"save_path", "data_dir", "workers", "executor", "address", "worker_memory"}
    assert TrainSettings.model_fields.keys() - version_1.DEFAULTS.keys() == where | {"recipe", "defaults_version"}


def test_a_torch_state_dict_keeps_its_layout_its_decay_and_its_steps():
    saved = torch.load(STORED / "torch.pt", weights_only=True)
    model = models.torch_model()
    model.load_state_dict(saved["model"])
    optimizer = l2l.TorchOptimizer(model.parameters())
    optimizer.load_state_dict(saved["optimizer"])
    again = l2l.TorchOptimizer(model.parameters())
    again.load_state_dict(optimizer.state_dict())
    assert_close(models.torch_steps(model, again), ENDS["torch"], 1e-5)


def test_a_pickled_torch_optimizer():
    assert_close(models.torch_steps(*pickle.loads((STORED / "torch.pickle").read_bytes())), ENDS["torch"], 1e-5)


@parameterized.expand([("optax", "leaves"), ("optax_attention", "leaves"), ("optax_attention", "pickle")])
def test_an_optax_state(name, kind):
    needs_old_structure = (name, kind) == ("optax_attention", "leaves")
    upgrade = {"version_1_state": True} if needs_old_structure else {"optimizer": "general-2"}
    optimizer = l2l.optax_optimizer(weight_decay=models.DECAY, steps=models.STEPS, **upgrade)
    if kind == "pickle":
        halfway = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    else:
        params = models.optax_params(with_attention=name == "optax_attention")
        halfway = jax.tree.structure((params, optimizer.init(params))).unflatten(
            np.load(STORED / f"{name}.npz").values()
        )
    end, _ = models.optax_steps(optimizer, *halfway)
    assert_close(models.flat(jax.tree.leaves(end)), ENDS[name], 1e-5)


@parameterized.expand(["keras", "weights", "checkpoint"])
def test_a_keras_model_with_attention(kind):
    if kind == "keras":
        keras.models.load_model(STORED / "attention.keras").save("again.keras")
        model = keras.models.load_model("again.keras")
    else:
        model = models.keras_model()
        upgrade = {"version_1_state": True} if kind == "checkpoint" else {"optimizer": "general-2"}
        model.compile(l2l.KerasOptimizer(weight_decay=models.DECAY, steps=models.STEPS, **upgrade), "mse")
        model.optimizer.build(model.trainable_variables)
    if kind == "weights":
        model.load_weights(STORED / "attention.weights.h5")
    if kind == "checkpoint":
        tf.train.Checkpoint(model=model, optimizer=model.optimizer).read(str(STORED / "attention"))
    assert_close(models.keras_steps(model), ENDS["keras"], 1e-5)


def test_today_s_default_never_takes_the_old_default_s_state():
    halfway = pickle.loads((STORED / "optax.pickle").read_bytes())
    with pytest.raises(l2l.UserError, match="version_1_state=True"):
        models.optax_steps(l2l.optax_optimizer(steps=models.STEPS), *halfway)

    model = models.keras_model()
    model.compile(l2l.KerasOptimizer(steps=models.STEPS), "mse")
    model.optimizer.build(model.trainable_variables)
    with pytest.warns(UserWarning, match="version_1_state=True"):
        model.load_weights(STORED / "attention.weights.h5")
    with pytest.raises(ValueError, match="shape"):
        tf.train.Checkpoint(model=model, optimizer=model.optimizer).read(str(STORED / "attention"))


def test_a_checkpoint_without_counts_goes_on_in_today_s_format():
    model = fitted(l2l.KerasOptimizer("general-2", steps=8), 4)
    model.optimizer.variables[-1].assign(np.zeros(4))  # as a `tf.train.Checkpoint` of version 1 leaves them
    assert_close(weights_of(go_on(model)), weights_of(fitted(l2l.KerasOptimizer("general-2", steps=8), 8)), 0)


@parameterized.expand(
    [
        ("default", [], [4]),
        ("default", ["--recipe=original"], [3, 4]),
        ("validated", ["--save_path=runs"], [4]),
        ("fine-tune", ["--save_path=runs"], [3, 4]),
    ]
)
def test_a_run_goes_on_with_the_defaults_that_it_began_with(name, flags, ends):
    shutil.copytree(STORED / ("unnamed" if name == "default" else name), "runs")
    (folder,) = Path("runs").iterdir() if name == "default" else [Path("runs")]
    for start, epochs in pairwise([2, *ends]):
        done = run_l2l("train", *models.RUNS[name], *flags, f"--num_epochs={epochs}")
        assert f"Resuming from epoch {start} in {folder}" in done.stdout
    assert_close(models.flat(jax.tree.leaves(l2l.MetaOptimizer.load(folder / "last").save())), ENDS[name], 1e-4)


def test_the_changelog_s_flags_do_what_the_recipe_fine_tune_did():
    flags = shlex.split(re.search(r"same training as before: `(.+?)`", (ROOT / "CHANGELOG.md").read_text())[1])
    shorter = [flag for flag in models.RUNS["fine-tune"] if "recipe" not in flag]
    assert "unknown recipe" in run_l2l("train", *models.RUNS["fine-tune"]).stderr
    run_l2l("train", *flags, *shorter, "--num_epochs=4", "--save_path=run")
    assert_close(models.flat(jax.tree.leaves(l2l.MetaOptimizer.load("run/last").save())), ENDS["fine-tune"], 1e-4)


def test_a_stored_history_gets_its_columns_right():
    shutil.copytree(STORED / "validated", "run")
    old = json.loads(Path("run/history.jsonl").read_text().splitlines()[0])
    run_l2l("train", *models.RUNS["validated"], "--save_path=run", "--num_epochs=3")
    first, _, new = map(json.loads, Path("run/history.jsonl").read_text().splitlines())
    assert first == old | {"training_loss": None, "validation_loss": old["training_loss"]}
    assert new["training_loss"] > 0


def test_fresh_leaves_the_old_defaults():
    shutil.copytree(STORED / "unnamed", "runs")
    assert "for validation loss" in run_l2l("train", *models.RUNS["default"], "--num_epochs=1", "--fresh").stdout


@parameterized.expand([({},), ({"recipe": "original"},), ({"target": "training", "learning_rate": 0.001},)])
def test_a_finished_sweep_stays_finished_however_its_settings_are_spelled(more):
    shutil.copytree(STORED / "sweeps", "runs")
    before = contents("runs", "*.log")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for spec in (models.sweep_spec(2, **more), models.sweep_spec(2)):
            assert [trial.state for trial in sweep.run(spec)] == ["stopped"] * 2
    assert contents("runs", "*.log") == before


def test_a_sweep_goes_on_with_the_defaults_that_it_began_with():
    shutil.copytree(STORED / "sweeps", "runs")
    with pytest.warns(UserWarning, match="keep the defaults"):
        trials = sweep.run(models.sweep_spec(4))
    assert all("from epoch 2" in trial.log.read_text() for trial in trials)
    assert_close([[row["evaluation_loss"] for row in trial.rows] for trial in trials], ENDS["sweep"], 1e-5)


@parameterized.expand([("validated", True), ("sweeps", False)])
def test_evaluate_finds_a_stored_run_s_problem(folder, validates):
    done = run_l2l("evaluate", "--path", STORED / folder, "--optimizer=L2L", "--num_epochs=1")
    assert done.stdout.startswith("digits, train split: 1 episodes of 6 steps")
    assert ("validation loss" in done.stdout) == validates
