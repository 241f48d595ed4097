import json
from pathlib import Path

import pytest
from parameterized import parameterized

from l2l import UserError, sweep
from tests.helpers import contents, run_l2l
from tests.sweep.trainables import steps

SPEC = {"run": "tests.sweep.trainables:count", "config": {"x": 0}}


@parameterized.expand(["nosuch://bucket", "oci://bucket", "simplecache::nosuch://bucket"])
def test_a_protocol_that_is_not_installed_is_refused_first(target):
    with pytest.raises(UserError, match="upload_dir: cannot upload"):
        sweep.run(SPEC | {"upload_dir": target})
    assert not list(Path().iterdir())


def test_a_failed_upload_shows_in_the_exit_status_and_is_tried_again():
    Path("spec.json").write_text(json.dumps(SPEC | {"upload_dir": "copies"}))
    Path("copies").touch()
    assert run_l2l("sweep", "spec.json").returncode == 1
    Path("copies").unlink()
    assert run_l2l("sweep", "spec.json").returncode == 0
    assert (len(contents("copies", "result.json")), len(steps())) == (1, 3)
