"""The manual's examples run, and print what it says."""

import doctest
import importlib
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from parameterized import parameterized

import l2l
from tests.helpers import ROOT, run_l2l

PAGES = [
    "README.md",
    "CHANGELOG.md",
    *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")) if path.name != "api.md"),
]
BLOCK = re.compile(r"(?P<before>[^\n]*(?:\n[^\n]+)?)\n\n```(?P<kind>\w*)\n(?P<text>.*?)```", re.DOTALL)
SAVED_AS = re.compile(r"Save this as\s`(.+?)`")
# The examples run as they are written, but for fewer episodes.
SHORTER = {
    "train": {"num_epochs": 1, "num_steps": 5, "evaluation_epochs": 1},
    "evaluate": {"num_epochs": 1, "num_steps": 5, "learning_rate": 0.01},
}


def shortened(spec):
    spec = re.sub(r"\b(num_epochs|epoch|repeat): \d+", r"\1: 1", spec)
    return re.sub(r"(grid_search: \[(?:\[.*?\]|[^\[\],]+)).*\]", r"\1]", spec)  # A grid keeps its first value.


def run_script(text, names, monkeypatch):
    with monkeypatch.context() as patch:
        for name, shorter in SHORTER.items():
            function = getattr(l2l, name)
            patch.setattr(l2l, name, lambda *given, call=function, less=shorter, **more: call(*given, **more | less))
        exec(text, names)


def run_command(command, monkeypatch):
    program, *arguments = shlex.split(command, comments=True)
    if program == "python":
        monkeypatch.setattr(sys, "argv", arguments)
        runpy.run_path(arguments[0], run_name="__main__")
    elif program != "make":  # It is what runs this test.
        done = run_l2l(*arguments, *(f"--{name}={value}" for name, value in SHORTER.get(arguments[0], {}).items()))
        assert (program, done.returncode) == ("l2l", 0), done.stderr


def run_session(text, names):
    session = doctest.DocTestParser().get_doctest(text, names, "example", None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session, clear_globs=False).failed
    names.update(session.globs)


@pytest.mark.parametrize("page", [page for page in PAGES if re.search("```(py|sh|yaml)", (ROOT / page).read_text())])
def test_examples(page, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("experiments").mkdir()
    for spec in ROOT.glob("experiments/*.yaml"):
        Path("experiments", spec.name).write_text(shortened(spec.read_text()))
    names = {"__name__": "example"}
    blocks = list(BLOCK.finditer((ROOT / page).read_text()))
    assert len(blocks) == (ROOT / page).read_text().count("```") // 2
    for block in blocks:
        saved_as = SAVED_AS.search(block["before"])
        if saved_as:
            Path(saved_as[1]).write_text(shortened(block["text"]))
            importlib.invalidate_caches()
        elif block["kind"] == "python":
            run_script(block["text"], names, monkeypatch)
        elif block["kind"] == "pycon":
            run_session(block["text"], names)
        elif block["kind"] == "sh":
            for command in block["text"].replace("\\\n", "").splitlines():
                run_command(command, monkeypatch)
        else:
            assert block["kind"] == "text", "an example that nothing runs"


SOURCES = [path for package in ("l2l", "problems") for path in sorted((ROOT / package).rglob("*.py"))]


@parameterized.expand([str(path.relative_to(ROOT)) for path in SOURCES if ">>>" in path.read_text()])
def test_docstrings(path):
    results = doctest.testmod(importlib.import_module(path.removesuffix(".py").replace("/", ".")))
    assert (results.failed, results.attempted > 0) == (0, True)


def test_the_api_reference_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    assert page == (ROOT / "docs/api.md").read_text(), "run python docs/make_api.py"


@parameterized.expand(PAGES)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.is_file()
        if heading:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]
