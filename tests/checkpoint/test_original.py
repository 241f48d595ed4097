"""The original's files, as dill writes them and as people have published them."""

import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from parameterized import parameterized

import l2l
from tests.helpers import ROOT, assert_close, lstm, real_data, run_l2l

PUBLIC = ROOT / "../shared/reference/public-nets"
NUMPY_CONSTRUCTOR = b"cnumpy._core.multiarray\n_reconstruct\n"


def as_dill_names_it(module, name):
    return f"cdill._dill\n_get_attr\n(cdill._dill\n_import_module\n(V{module}\ntRV{name}\ntR".encode()


def write_as_dill(path, weights, module="numpy.core._multiarray_umath", name="_reconstruct"):
    content = pickletools.optimize(pickle.dumps(weights, 2))
    assert NUMPY_CONSTRUCTOR in content
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content.replace(NUMPY_CONSTRUCTOR, as_dill_names_it(module, name)))


def test_dill_s_way_to_name_the_array_constructor():
    weights = l2l.MetaOptimizer(net=lstm(layers=(2,))).save()["net"]
    write_as_dill("cw.l2l-0", weights)
    assert_close(l2l.MetaOptimizer(net=lstm(layers=(2,)) | {"net_path": "cw.l2l-0"}).save()["net"], weights, 0)


@parameterized.expand([("os", "mkdir"), ("planted", "anything"), ("numpy.core._multiarray_umath", "__loader__")])
def test_it_reaches_nothing_else(module, name):
    Path("planted.py").write_text("open('ran', 'w')")
    write_as_dill("cw.l2l", {"linear": {"w": np.ones(1)}}, module, name)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(l2l.UserError, match=f"it names {module}.{name}"):
        patch.syspath_prepend(".")
        l2l.MetaOptimizer(net=lstm(layers=()) | {"net_path": "cw.l2l"})
    assert not Path("ran").exists()


def test_open_l2o_s_rnnprop_takes_the_momentum_first():
    ours = l2l.MetaOptimizer(net={"net": "RNNprop"}).save()["net"]
    for_gradient, for_momentum = ours["input"]["w"]
    theirs = {name: layer for name, layer in ours.items() if name != "input"}
    theirs["input_projection"] = {"w": np.stack([for_momentum, for_gradient]), "b": ours["input"]["b"]}
    write_as_dill("rp.l2l-0", theirs)
    assert_close(l2l.MetaOptimizer(net={"net": "RNNprop", "net_path": "rp.l2l-0"}).save()["net"], ours, 0)


def test_the_last_of_a_folder_s_numbered_saves_is_evaluated():
    for number, w in ((2, 0.0), (10, -0.25)):
        write_as_dill(f"nets/cw.l2l-{number}", {"linear": {"w": np.full((1, 1), w), "b": np.zeros(1)}})
    done = run_l2l("evaluate", "--path=nets", "--optimizer=L2L", "--num_steps=3", "--num_epochs=1", "--json")
    assert json.loads(done.stdout)["optimizers"]["L2L"]["curve"] == [1, 0.25, 0.0625]


@parameterized.expand(
    [
        ("lstm-mnist", "mnist", [], 0.6),
        ("lstm-curriculum", "mnist", [], 0.6),
        ("rnnprop", "mnist", ["--net=RNNprop", "--net_options={scale: 0.01}"], 0.6),
        ("lstm-cifar-multi", "{name: cifar-multi, options: {batch_size: 32}}", [], 2.2),  # Chance is 2.3.
    ]
)
def test_published_nets_optimize(name, problem, flags, bound):
    if not PUBLIC.is_dir():
        pytest.skip("the published nets aren't part of this repository")
    data = real_data("cifar10" if "cifar" in problem else "mnist")
    episodes = "--num_epochs=1" if "cifar" in problem else "--num_epochs=2"
    settings = [f"--problem={problem}", f"--data_dir={data}", "--optimizer=L2L", episodes, "--json"]
    done = run_l2l("evaluate", f"--path={PUBLIC / name}", *settings, *flags)
    assert json.loads(done.stdout)["optimizers"]["L2L"]["final_loss"] < bound
