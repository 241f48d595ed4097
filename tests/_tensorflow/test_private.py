"""An upgrade of TensorFlow may remove a private name. These say which, where the other tests would only crash."""

import functools
import importlib
import re

import tensorflow as tf
from parameterized import parameterized

from l2l._tensorflow import graphs
from tests.helpers import ROOT

PRIVATE_FILE = ROOT / "l2l/_tensorflow/private.py"
NAMES = [
    "eager.context:FunctionCallOptions",
    "eager.context:context",
    "eager.context:global_seed",
    "framework.op_callbacks:add_op_callback",
    "framework.op_callbacks:remove_op_callback",
    "ops.resource_variable_ops:ResourceVariable",
    "ops.script_ops:EagerFunc",
    "ops.script_ops:_py_funcs.insert",
]


@parameterized.expand(NAMES)
def test_it_is_still_there(name):
    module, attributes = name.split(":")
    try:
        functools.reduce(getattr, attributes.split("."), importlib.import_module(f"tensorflow.python.{module}"))
    except (ImportError, AttributeError):
        raise AssertionError(f"TensorFlow {tf.__version__} has no {name}, which {PRIVATE_FILE.name} uses") from None


def test_a_graph_can_still_be_called_unchecked():
    function = tf.function(lambda x: x).get_concrete_function(tf.TensorSpec([]))
    assert hasattr(function, "_call_flat"), f"TensorFlow {tf.__version__} has no ConcreteFunction._call_flat"


def test_a_graph_s_variables_are_found_after_one_has_gone():
    kept, *passing = tf.Variable(1.0), tf.Variable(2.0)
    function = tf.function(lambda: kept + passing[0]).get_concrete_function()
    passing.clear()
    assert [id(variable) for variable in graphs.used_variables(function)] == [id(kept)]


def test_the_list_is_whole():
    used = re.findall(
        r"\b(?:context|op_callbacks|resource_variable_ops|script_ops)\.([\w.]+)", PRIVATE_FILE.read_text()
    )
    assert set(used) == {name.partition(":")[2] for name in NAMES}


def test_no_other_file_has_any():
    sources = [path for package in ("l2l", "problems") for path in (ROOT / package).rglob("*.py")]
    private = re.compile(r"tensorflow\.python|tf\.__internal__|\btf(\.\w+)*\._|_weak_variables|_call_flat|_noinline")
    assert [path for path in sources if private.search(path.read_text())] == [PRIVATE_FILE]
