import os
import subprocess
import sys
from pathlib import Path

import numpy as np

BACKENDS = ["fused", "tensorflow"]
ROOT = Path(__file__).parents[1]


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
    return {**os.environ, "PYTHONPATH": str(ROOT), **more}


def python(*arguments, cwd=None, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment(**variables), timeout=300)
