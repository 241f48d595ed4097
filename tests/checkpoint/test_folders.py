"""A folder holds one optimizer, and only damage is called damage."""

import shutil
from pathlib import Path

import pytest
import safetensors

import l2l
import problems
from tests.helpers import contents, sgd


def bound_once(net_id, rate):
    optimizer = l2l.MetaOptimizer(**{net_id: sgd(rate)})
    optimizer.meta_loss(problems.simple(), 1, {net_id: ["x"]})
    return optimizer


def test_saving_beside_another_optimizer_is_refused():
    bound_once("a", 0.1).save("nets")
    before = contents("nets")
    with pytest.raises(l2l.UserError, match=r"another optimizer's nets \(a\.l2l\)"):
        bound_once("b", 0.25).save("nets")
    assert contents("nets") == before


def test_a_folder_with_two_optimizers_is_refused():
    bound_once("b", 0.1).save("nets")
    shutil.copy(*bound_once("a", 0.25).save("other"), "nets")
    with pytest.raises(l2l.UserError, match=r"several optimizers \(a\.l2l; b\.l2l\)"):
        l2l.MetaOptimizer.load("nets")
    assert l2l.MetaOptimizer.load("nets/a.l2l").meta_loss(problems.simple(), 1).update().x["x"] == 0.5


@pytest.mark.parametrize("error", [AttributeError("no such method"), OSError(24, "Too many open files")])
def test_a_fault_of_the_machine_or_a_library_is_not_the_file_s(monkeypatch, error):
    def fail(*arguments, **options):
        raise error

    l2l.MetaOptimizer().save("nets")
    monkeypatch.setattr(safetensors, "safe_open", fail)
    with pytest.raises(type(error)):
        l2l.MetaOptimizer.load(Path("nets"))
