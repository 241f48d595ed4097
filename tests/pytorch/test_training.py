"""Training on PyTorch problems: in this process, from the command line, in workers and in sweeps."""

import json
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import torch

import l2l
import problems
from l2l import sweep
from l2l._support.validation import parse
from l2l.checkpoint import state
from l2l.meta.tasks_of import task_of
from l2l.outer.estimators import new_estimators
from l2l.specs.settings import lasting_settings
from l2l.tasks.options import UnrollOptions
from tests.helpers import assert_close, contents, python, run_l2l, start_l2l, wait_until
from tests.pytorch import tasks

PROBLEM = "tests.pytorch.tasks:noting"
TINY = {"num_steps": 3, "particles": 2, "evaluation_epochs": 1}


def flags(**settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def test_by_default_it_adapts_the_pretrained_optimizer_and_gains_on_test_data():
    result = l2l.train(tasks.of_model(tasks.mlp), num_steps=20, num_epochs=20, evaluation_epochs=3, progress=False)
    wider = tasks.of_model(partial(tasks.mlp, 24))
    found = l2l.evaluate(wider, {"mine": result.optimizer}, ["general-3"], num_steps=20, num_epochs=5).optimizers
    assert found["mine"]["metrics"]["held_out_loss"] < 0.9 * found["general-3"]["metrics"]["held_out_loss"]
    assert_close(l2l.MetaOptimizer.load(result.path).save(), result.optimizer.save(), 0)
    l2l.TorchOptimizer(tasks.mlp(), result.optimizer, steps=20)


def test_a_killed_run_resumes_in_workers_with_the_same_bits_and_no_process_loads_tensorflow():
    command = ["train", *flags(problem=PROBLEM, num_epochs=16, evaluation_period=2, **TINY)]
    command += ["--net=FeatureMLP"]  # whose start must not depend on what is loaded
    process = start_l2l(*command, "--save_path=cut")
    checkpoint = Path("cut", state.FILE)
    wait_until(lambda: process.poll() or (checkpoint.exists() and state.read(checkpoint)["state"]["epoch"]))
    process.kill()
    assert "Traceback" not in process.communicate()[0]
    assert state.read(checkpoint)["state"]["epoch"] < 16

    done = python("-m", "l2l", *command, "--save_path=cut", "--workers=1")
    assert (done.returncode, done.stderr) == (0, "")
    assert "run batched" in done.stdout
    _, *evaluate = shlex.split(done.stdout.splitlines()[-1])
    done = python("-m", "l2l", *evaluate, "--num_epochs=1", "--learning_rate=0.1", "--baselines=Muon", "--json")
    assert list(json.loads(done.stdout)["optimizers"]) == ["L2L", "Muon"]
    assert tasks.processes() == [False] * 4

    l2l.nets.Net  # noqa: B018  This process has TensorFlow.
    run_l2l(*command, "--save_path=whole")
    assert contents("cut") == contents("whole")


def test_a_sweep_over_net_options_with_a_problem_that_is_an_object():
    config = {"problem": tasks.noting(), "net_options": {"scale": sweep.grid_search([0.001, 0.5])}, **TINY}
    spec = {"run": "train", "stop": {"epoch": 1}, "config": config}
    for path in Path().glob("process-*"):
        path.unlink()
    best, other = sweep.run(spec, workers=1)
    assert (best.config["net_options"]["scale"], best.state, best.score < other.score) == (0.5, "stopped", True)
    assert best.result["epoch"] == 1
    assert [trial.folder for trial in sweep.run(spec)] == [best.folder, other.folder]
    assert tasks.processes() == [False]


def test_tensorflow_s_default_is_not_taken_for_a_pytorch_trial_s():
    def are_alike(problem):
        return lasting_settings({"problem": problem}) == lasting_settings({"problem": problem, "learning_rate": 0.003})

    assert (are_alike("digits"), are_alike(PROBLEM)) == (True, False)


def test_a_family_on_ray():
    family = {"family": {"name": PROBLEM, "options": {"width": {"grid_search": [4, 6]}}}}
    settings = {"num_epochs": 2, **TINY}
    process = start_l2l("train", *flags(problem=json.dumps(family), executor="ray", save_path="ray", **settings))
    here = l2l.train(family, progress=False, **settings)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert_close(l2l.MetaOptimizer.load("ray/last").save(), l2l.MetaOptimizer.load(here.path / "last").save(), 0)
    assert tasks.processes().count(False) == 2


def test_another_model_or_other_data_is_another_run():
    def folder(model, inputs):
        problem = problems.from_torch(model, (inputs, torch.ones(4, 1)), torch.nn.MSELoss())
        return l2l.train(problem, num_epochs=1, **TINY).path

    models = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)
    folders = [
        folder(models[index], torch.full((4, 2), value)) for index, value in [(0, 1.0), (1, 1.0), (0, 2.0), (0, 1.0)]
    ]
    assert (len(set(folders)), folders[0]) == (3, folders[-1])


def test_the_library_never_loads_tensorflow():
    program = f"""
import sys, l2l, problems, torch
problem = problems.from_torch(lambda: torch.nn.Linear(2, 1), (torch.ones(4, 2), torch.ones(4, 1)), torch.nn.MSELoss())
result = l2l.train(problem, num_epochs=1, **{TINY})
optimizers = {{"a": result.optimizer, "b": l2l.pretrained("mnist"), "c": l2l.MetaOptimizer(net={{"net": "RNNprop"}})}}
print(l2l.evaluate(problem, optimizers, ["AdamW"], num_steps=2, num_epochs=1, tuning_epochs=1))
l2l.TorchOptimizer(torch.nn.Linear(2, 1), result.optimizer)
assert not {{"tensorflow", "keras"}} & sys.modules.keys()

weights = optimizers["c"].save()["net"]["linear"]["w"]
assert weights.any() and (optimizers["c"].nets["net"].weights[-2].numpy() == weights).all()
"""
    done = python("-c", program)
    assert done.returncode == 0, done.stderr
    assert "c (untrained)" in done.stdout


def test_weights_of_features_that_a_task_lacks_get_no_noise_whether_or_not_particles_are_batched():
    def gradient(compile):
        optimizer = l2l.MetaOptimizer(cw={"net": "FeedbackMLP"})
        options = {"estimator": "nres", "particles": 2, "sigma": 0.1, "objective": "log_final", "compile": compile}
        task = task_of(tasks.of_model(tasks.mlp), 0, validates=True)
        inner = optimizer.inner_optimizer([task], None)
        (estimator,) = new_estimators([task], inner, parse(UnrollOptions, options))
        _, estimate = estimator.run(optimizer.trained_weights().get(), estimator.loop.start(0, 9), 9, True)
        return estimate.gradients["cw"][0]

    in_turn, batched = gradient("never"), gradient("always")
    is_vector, is_filter, lacks_validation = (np.abs(in_turn[row]).max() for row in (0, 1, 25))
    assert max(is_filter, lacks_validation) < 1e-6 * is_vector
    assert_close(batched, in_turn, 1e-2)
