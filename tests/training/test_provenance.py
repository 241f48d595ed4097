"""What a net's file says of its making, and `l2l inspect`."""

import json
import shlex
from importlib import metadata
from pathlib import Path

import numpy as np
from parameterized import parameterized

import l2l
import problems
from l2l import sweep
from l2l.checkpoint import pretrained
from l2l.specs.settings import train_settings
from tests.helpers import ROOT, assert_close, contents, run_l2l

SHORT = {"num_epochs": 2, "num_steps": 4, "evaluation_epochs": 1}


def trainings(path):
    return l2l.inspect(path).nets["cw"]["provenance"]


def run_again(training):
    assert run_l2l(*shlex.split(training["command"])[1:], "--save_path=again").returncode == 0
    return l2l.MetaOptimizer.load("again/last").save()


def test_the_command_of_a_sweep_s_trial_trains_the_same_weights():
    problem = {"name": "quadratic", "options": {"num_dims": 3}}
    config = {"problem": problem, "seed": 3, "net_options": {"layers": [2]}, "clip_norm": 1e-5, **SHORT}
    first, second = sorted(sweep.run({"s": {"run": "train", "config": config, "repeat": 2}}), key=lambda t: t.repeat)
    (training,) = trainings(first.folder / "last")
    facts = [training[key] for key in ("problem", "seed", "horizon", "epochs", "kept_epoch", "parent")]
    assert facts == [problem, 3, 4, 2, 2, None]
    assert training["versions"]["tensorflow"] == metadata.version("tensorflow")
    assert_close(run_again(training), l2l.MetaOptimizer.load(first.folder / "last").save(), 0)
    assert "none, since it was a later repeat" in run_l2l("inspect", second.folder).stdout


def test_parents_are_recorded_and_no_folder_or_data_is():
    secret = Path("secret").absolute()
    secret.mkdir()
    np.savez(secret / "data.npz", x=np.eye(10), y=np.arange(10))
    problem = {"name": "regression", "options": {"data": str(secret / "data.npz")}}
    start = {"cw": {"net_path": "pretrained:mnist"}}
    first = l2l.train(problem, nets=start, save_path=secret / "first", data_dir=secret, progress=False, **SHORT)

    optimizer = l2l.MetaOptimizer.load(first.path)
    optimizer.meta_minimize(problems.simple(), 5)  # It never steps.
    bound = optimizer.meta_minimize(problems.regression((np.full((9, 1), 12345), np.ones(9))), 3, seed=7)
    for _ in range(2):
        bound.step()
    optimizer.save("second")
    assert not any(word in Path("second/cw.l2l").read_bytes() for word in (b"secret", b"12345"))

    original, adapted, last = json.loads(run_l2l("inspect", "second", "--json").stdout)["nets"]["cw"]["provenance"]
    assert (original["epochs"], original["parent"]) == (900, None)
    assert adapted["parent"] == {"source": "pretrained:mnist", "digest": l2l.inspect("mnist").nets["cw"]["digest"]}
    assert adapted["problem"]["options"] == {"data": "…/data.npz"}
    losses = {row["epoch"]: row["evaluation_loss"] for row in first.history}
    assert adapted["kept_epoch"] == min(losses, key=losses.get)
    assert last["parent"]["digest"] == l2l.inspect(first.path).nets["cw"]["digest"]
    assert [last[key] for key in ("seed", "horizon", "updates", "command")] == [7, 6, 2, None]


def test_a_finished_run_s_nets_stay_the_same_after_an_upgrade(monkeypatch):
    """Otherwise a run that starts from them would take them for edited."""
    l2l.train("simple", recipe="original", save_path="run", **SHORT)
    before = contents("run", "*.l2l")
    monkeypatch.setattr("l2l.training.trainer.package_versions", lambda: {"l2l": "99"})
    l2l.train("simple", recipe="original", save_path="run", **SHORT)
    assert contents("run", "*.l2l") == before
    l2l.train("simple", recipe="original", save_path="run", **SHORT | {"num_epochs": 3})
    assert trainings("run/last")[0]["versions"] == {"l2l": "99"}


@parameterized.expand(pretrained.names())
def test_a_pretrained_net_has_settings_that_train_takes(name):
    for training in trainings(name):
        assert training["command"].startswith("l2l train ")
        train_settings(training["settings"] | {"problem": training["problem"], "num_steps": training["horizon"]})
    assert "command" in run_l2l("inspect", name).stdout


def test_older_files_and_mistakes():
    assert "records no training" in run_l2l("inspect", ROOT / "tests/reference/version-1/trained").stdout
    assert "original program" in run_l2l("inspect", ROOT / "tests/reference/legacy/two_layers").stdout
    for path, message in [("nowhere", "unknown folder"), (".", "holds no .l2l file")]:
        done = run_l2l("inspect", path)
        assert (done.returncode, message in done.stderr) == (2, True)
