import json
from pathlib import Path

import pytest
from parameterized import parameterized

from l2l import UserError
from l2l.sweep.experiments import load

SPEC = "é:\n  run: train\n  config: {rate: 1e-3, flag: no, day: 2020-01-01}\n"
CONFIG = {"rate": 0.001, "flag": "no", "day": "2020-01-01"}
LAUGHS = "a0: &a0 [1, 1, 1, 1]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 30))


@parameterized.expand(
    [
        (SPEC.encode(),),
        (SPEC.replace("\n", "\r\n").encode("utf-8-sig"),),
        (SPEC.encode("utf-16"),),
        (f"\ufeff---\n{SPEC}".encode("utf-16-be"),),
        (json.dumps({"é": {"run": "train", "config": CONFIG}}, indent="\t").encode(),),
    ]
)
def test_files_as_people_save_them(content):
    Path("my spec.yml").write_bytes(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(Path.cwd()))
        (experiment,) = load("~/my spec.yml", "~/out")
    assert (experiment.folder, experiment.spec["config"]) == (Path.cwd() / "out/é", CONFIG)


@parameterized.expand(
    [
        ("run: train\nconfig: [1,\nstop: {", "line 3"),
        ("run: a\nconfig:\n  x: 1\n  x: 2\n", 'line 4: duplicate key "x"'),
        ('{"run": "a", "run": "b"}', "duplicate key"),
        ("run: !!python/object/apply:os.mkdir [ran]", "line 1"),
        ("", "should hold a spec"),
        ("config:\n\tx: 1", "line 2: .*replace the tab"),
        ("run:\xa0train\nconfig: {}", "line 2: .*replace the no-break space"),
        ("- 1", "should hold a spec"),
        ("a: &a [*a]", "within its own value"),
        (LAUGHS, "more values than the limit"),
        ("[" * 5000, "deeper than the limit"),
        ("a0: &a0 1\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 300)), "deeper than the limit"),
        ("#" * 300_000, "larger than the limit"),
        ("run: a\nrepeat: 1000000000", "the limit is 100,000"),
        ("run: a\nconfig: [" + "{grid_search: [1, 2]}, " * 99 + "]", "the limit is 100,000"),
        ("one: {run: a, confg: {}}", r'one\.confg: .*did you mean "config"'),
    ]
)
def test_bad_files(text, message):
    Path("spec.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load("spec.yaml")


@parameterized.expand(["cp1251", "cp1252", "shift_jis", "utf-16-le", "utf-16-be", "utf-32"])
def test_other_encodings_are_not_guessed(encoding):
    Path("spec.yaml").write_bytes("run: a\nconfig: {word: §°±}\n".encode(encoding))
    with pytest.raises(UserError, match="save it as UTF-8"):
        load("spec.yaml")


def test_an_experiment_stays_within_its_folder():
    (experiment,) = load({"../up": {"run": "a"}})
    assert experiment.folder.parent == Path("runs").absolute()
