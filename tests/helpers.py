import io
import os
import re
import subprocess
import sys
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from l2l import cli

BACKENDS = ["fused", "tensorflow"]
ROOT = Path(__file__).parents[1]
_DATA = os.environ.get("L2L_DATA_DIR")


def assert_close(found, expected, tolerance, place=""):
    """Within `tolerance` of each array's largest value."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_close(found[key], expected[key], tolerance, f"{place}/{key}")
    else:
        assert np.shape(found) == np.shape(expected), place
        largest = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest, err_msg=place)


def lstm(**options):
    return {"net": "CoordinateWiseDeepLSTM", "net_options": options}


def sgd(learning_rate):
    return {"net": "Sgd", "net_options": {"learning_rate": learning_rate}}


def environment(**more):
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]]), **more}


def python(*arguments, cwd=None, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment(**variables), timeout=300)


def real_data(name):
    """The folder of a real data set, from the L2L_DATA_DIR that the tests were started with."""
    if not _DATA or not (ROOT / _DATA / name).is_dir():
        pytest.skip(f"L2L_DATA_DIR has no {name}")
    return ROOT / _DATA


def run_l2l(*arguments):
    """Runs a command in this process, which has TensorFlow loaded, and returns its status and output."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings():
        try:
            cli.main(list(map(str, arguments)))
        except SystemExit as ending:
            status = ending.code or 0
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def start_l2l(*arguments, **options):
    command = [sys.executable, "-m", "l2l", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, text=True, env=environment(), start_new_session=True, **pipes, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def contents(folder, pattern="*"):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob(pattern) if path.is_file()}


def documented_names():
    """The public API, as the manual's reference lists it."""
    pages = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    return set(re.findall(r"^::: (\S+)", pages, re.MULTILINE))
