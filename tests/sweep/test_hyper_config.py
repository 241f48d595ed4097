import copy
import json
import os
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from parameterized import parameterized

from l2l.sweep import HyperConfig, HyperConfigEnvError, HyperConfigError


def configured(text, name="L2L_HYPER_CONFIG"):
    with mock.patch.dict(os.environ, {name: text}):
        return HyperConfig()


@parameterized.expand(["L2L_HYPER_CONFIG", "MINDINSIGHT_HYPER_CONFIG"])
def test_settings_and_reports(name):
    params = {"rate": 0, "off": False, "none": None, "net": {"layers": [{"size": 2}]}}
    config = configured(json.dumps({"summary_dir": "out/../trial", "params": params}), name)
    assert (config.summary_dir, config.custom_lineage_data) == (os.path.realpath("trial"), None)
    for same in (
        config.params,
        config.params.copy(),
        copy.deepcopy(config.params),
        pickle.loads(pickle.dumps(config.params)),
    ):
        assert same == params
        assert (same.rate, same.off, same.none, same.net.layers[0].size) == (0, False, None, 2)
    with pytest.raises(AttributeError):
        _ = config.params.missing
    with pytest.raises(KeyError):
        config.params["missing"]
    config.report(loss=np.float32(0.5))
    assert Path("trial/result.json").read_text() == '{"loss": 0.5}\n'


@parameterized.expand(
    [
        ("", HyperConfigEnvError),
        (json.dumps({"summary_dir": "a", "params": {"a": "x" * 100_000}}), HyperConfigEnvError),
        ("{", HyperConfigError),
        ("[]", HyperConfigError),
        ('{"params": {}}', HyperConfigError),
        ('{"summary_dir": "a", "params": []}', HyperConfigError),
    ]
)
def test_bad_settings(text, error):
    with pytest.raises(error):
        configured(text)
