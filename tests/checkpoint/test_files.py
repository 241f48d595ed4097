import collections
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from parameterized import parameterized

import l2l
import problems
from l2l.checkpoint import state
from tests.helpers import ROOT, assert_close, contents, lstm, sgd

NET = lstm(layers=(2,), scale=0.5)
LEGACY = ROOT / "tests/reference/legacy/two_layers/cw.l2l"


def rewrite(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["l2l"])
    arrays = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(arrays, path, {"l2l": json.dumps(header | changes)})


def test_one_file_for_each_net_and_assignments_come_back():
    optimizer, problem = l2l.MetaOptimizer(a=NET, b=sgd(0.1)), problems.simple_multi_optimizer()
    expected = optimizer.meta_loss(problem, 2, {"a": ["x_0"], "b": ["x_1"]}).update().x
    saved = optimizer.save(Path("new/folder"))
    assert sorted(saved) == ["new/folder/a.l2l", "new/folder/b.l2l"]
    assert sorted(contents("new/folder")) == ["a.l2l", "b.l2l"]
    assert_close(saved["new/folder/a.l2l"], optimizer.save()["a"], 0)
    assert_close(l2l.MetaOptimizer.load("new/folder").meta_loss(problem, 2).update().x, expected, 0)
    Path("new/folder/b.l2l").unlink()
    with pytest.raises(l2l.UserError, match="saved as one of a, b"):
        l2l.MetaOptimizer.load("new/folder")


@parameterized.expand(
    [
        (lstm(layers=(3,)), r"layers: is \(3,\), but .* was saved with \[2\]"),
        (lstm(scale=1.0), "scale: is 1.0, but .* was saved with 0.5"),
        ({"net": "Adam"}, "is Adam, but .* holds a CoordinateWiseDeepLSTM"),
    ]
)
def test_options_that_contradict_the_file(config, message):
    (file,) = l2l.MetaOptimizer(net=NET).save("nets")
    with pytest.raises(l2l.UserError, match=message):
        l2l.MetaOptimizer(net=config | {"net_path": file})


def test_an_option_that_is_an_object_must_be_given_again():
    net = lstm(layers=(), preprocess_name=lambda g: g * 2)
    (file,) = l2l.MetaOptimizer(net=net).save("nets")
    with pytest.raises(l2l.UserError, match="preprocess_name: is required"):
        l2l.MetaOptimizer.load("nets")
    assert l2l.MetaOptimizer(net=net | {"net_path": file}).nets


@parameterized.expand(
    [
        ({"net": "planted:Net"}, "import planted first"),
        ({"format_version": 3}, "upgrade l2l"),
        ({"net_options": {"layers": [3]}}, "doesn't fit"),
        ({"net_options": {"preprocess_name": "py_function"}}, "unknown preprocessing"),
        ({"variables": 3}, "damaged"),
    ]
)
def test_what_a_file_says_is_checked(changes, message):
    Path("planted.py").write_text("open('ran', 'w')")
    (file,) = l2l.MetaOptimizer(net=NET).save("nets")
    rewrite(file, **changes)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(l2l.UserError, match=message):
        patch.syspath_prepend(".")
        l2l.MetaOptimizer.load("nets")
    assert not Path("ran").exists()


@given(st.booleans(), st.floats(0, 0.999))
def test_a_truncated_file_is_refused(is_legacy, share):
    content = (
        LEGACY.read_bytes()
        if is_legacy
        else Path(*l2l.MetaOptimizer(net=lstm(layers=(3, 2))).save("nets")).read_bytes()
    )
    Path("cut.l2l").write_bytes(content[: int(share * len(content))])
    with pytest.raises(l2l.UserError, match=r"cut\.l2l"):
        l2l.MetaOptimizer(net=lstm(layers=(3, 2)) | {"net_path": "cut.l2l"})


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@parameterized.expand(
    [
        ({"linear": {"w": MakesAFolder()}}, "it names posix.mkdir"),
        ({"linear": {"w": np.array([MakesAFolder()])}}, "not numeric"),
        ({"linear": {"w": "text"}}, "holds something else"),
        ([1, 2], "holds something else"),
        ({"linear": {"w": np.ones((1, 1)), "b": np.array([np.nan])}}, "not finite"),
        ({"linear": {"w": np.ones((2, 1)), "b": np.ones(1)}}, r"has shape \[2, 1\]"),
    ]
)
def test_bad_pickles(content, message):
    Path("net.l2l").write_bytes(pickle.dumps(content, 2))
    with pytest.raises(l2l.UserError, match=message):
        l2l.MetaOptimizer(net=lstm(layers=()) | {"net_path": "net.l2l"})
    assert not Path("ran").exists()


@parameterized.expand([(protocol,) for protocol in range(6)])
def test_pickles_of_any_protocol(protocol):
    weights = l2l.MetaOptimizer(net=NET).save()["net"]
    weights["lstm_1"]["w_gates"] = np.asfortranarray(weights["lstm_1"]["w_gates"])
    Path("net.l2l").write_bytes(pickle.dumps(collections.defaultdict(dict, weights), protocol))
    assert_close(l2l.MetaOptimizer(net=NET | {"net_path": "net.l2l"}).save()["net"], weights, 0)


def test_a_failed_save_leaves_the_old_file():
    optimizer = l2l.MetaOptimizer(net=NET)
    optimizer.save("nets")
    before = contents("nets")
    optimizer.nets["net"].weights[-1].assign([np.inf])
    with pytest.raises(l2l.UserError, match="not finite"):
        optimizer.save("nets")
    assert contents("nets") == before


def test_a_checkpoint_keeps_its_tree():
    tree = {"a": [1, (2.5, None)], 3: {"array": "text", "inf": float("inf")}}
    Path("file").write_bytes(state.encode([tree, np.arange(3)]))
    found, array = state.read(Path("file"))
    assert (found, array.tolist()) == (tree, [0, 1, 2])
