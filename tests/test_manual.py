"""The manual builds, its examples run, and they print what it says."""

import doctest
import importlib
import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest
from parameterized import parameterized
from sybil import Sybil
from sybil.parsers.markdown import CodeBlockParser

import l2l
from tests.helpers import ROOT, documented_names, python, run_l2l

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
SAVED_AS = re.compile(r"Save this as\s`(\S+)`:\s*\Z")
# The examples run as they are written, but for fewer episodes.
SHORTER = {
    "train": {"num_epochs": 1, "num_steps": 5, "evaluation_epochs": 1},
    "evaluate": {"num_epochs": 1, "num_steps": 5, "learning_rate": 0.01},
}


def saved_name(example):
    match = SAVED_AS.search(example.document.text[: example.start])
    return match and match[1]


def save_file(example):
    text = re.sub(r"\b(num_epochs|epoch|repeat): \d+", r"\1: 1", example.parsed)
    text = re.sub(r"(grid_search: \[(?:\[.*?\]|[^\[\],]+)).*\]", r"\1]", text)  # A grid keeps its first value.
    Path(saved_name(example)).write_text(text)
    importlib.invalidate_caches()


def shortened(name):
    function = getattr(l2l, name)
    return lambda *arguments, **settings: function(*arguments, **settings | SHORTER[name])


def run_script(example):
    if saved_name(example):
        save_file(example)
        return
    with mock.patch.multiple(l2l, **{name: shortened(name) for name in SHORTER}):
        exec(example.parsed, example.namespace)


def run_session(example):
    session = doctest.DocTestParser().get_doctest(example.parsed, example.namespace, example.path, None, example.line)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session, clear_globs=False).failed
    example.namespace.update(session.globs)


def run_commands(example):
    for command in example.parsed.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(command, comments=True)
        if program == "python":
            with mock.patch.object(sys, "argv", arguments):
                runpy.run_path(arguments[0], run_name="__main__")
        elif program != "make":  # It is what runs this test.
            flags = [f"--{name}={value}" for name, value in SHORTER.get(arguments[0], {}).items()]
            fewer_baselines = ["--baselines=AdamW"] if arguments[0] == "evaluate" else []
            done = run_l2l(*arguments, *flags, *fewer_baselines)
            assert (program, done.returncode) == ("l2l", 0), done.stderr


EVALUATORS = {"python": run_script, "pycon": run_session, "sh": run_commands, "yaml": save_file}
SYBIL = Sybil([CodeBlockParser(language, evaluator) for language, evaluator in EVALUATORS.items()])


@pytest.mark.parametrize("page", [page for page in PAGES if re.search("```(py|sh|yaml)", (ROOT / page).read_text())])
def test_examples(page, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    document = SYBIL.parse(ROOT / page)
    document.namespace["__name__"] = "example"
    examples = list(document.examples())
    assert len(examples) == document.text.count("```") // 2 - document.text.count("```text"), "one is never run"
    for example in examples:
        example.evaluate()


def test_the_reference_test_passes_and_fails_when_its_net_is_broken():
    (example,) = SYBIL.parse(ROOT / "docs/reproducing.md").examples()
    Path("test_sound.py").write_text(example.parsed)
    Path("test_broken.py").write_text(example.parsed.replace("self.decay * state + ", ""))
    done = python("-m", "pytest", "-rA", "test_sound.py", "test_broken.py::test_the_final_loss_on_quadratics_1")
    outcomes = re.findall(r"^(PASSED|FAILED) test_(\w+)", done.stdout, re.MULTILINE)
    assert outcomes == [("PASSED", "sound"), ("PASSED", "sound"), ("FAILED", "broken")], done.stdout


SOURCES = [path for package in ("l2l", "problems") for path in sorted((ROOT / package).rglob("*.py"))]


@parameterized.expand([str(path.relative_to(ROOT)) for path in SOURCES if ">>>" in path.read_text()])
def test_docstrings(path):
    results = doctest.testmod(importlib.import_module(path.removesuffix(".py").replace("/", ".")))
    assert (results.failed, results.attempted > 0) == (0, True)


@parameterized.expand(["l2l", "l2l.nets", "l2l.sweep", "problems", "problems.algorithmic"])
def test_the_reference_has_every_export(module):
    exported = {f"{module}.{name}" for name in importlib.import_module(module).__all__}
    assert exported - documented_names() <= {"l2l.nets", "l2l.sweep"}


def test_the_site_builds_and_its_links_lead_somewhere():
    done = python("-m", "mkdocs", "build", "--site-dir", Path("site").absolute(), cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert "step = −size·d − decay·W − pull·D" in Path("site/reference/nets.html").read_text()
