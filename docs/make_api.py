"""Writes api.md from the docstrings of the public surface: python docs/make_api.py"""

import importlib
import inspect
import re
from pathlib import Path

import griffe
import griffe2md

PAGE = Path(__file__).with_name("api.md")
HEAD = """# API reference

This page is the whole public surface in Python. `python docs/make_api.py` generates it from the docstrings.
"""

MODULES = ("l2l", "l2l.nets", "l2l.sweep", "problems", "problems.algorithmic")
OTHER_SECTIONS = {
    "What these return": (
        "l2l.training.train.TrainingResult",
        "l2l.report.comparison.Comparison",
        "l2l.meta.bound.BoundOptimizer",
        "l2l.meta.bound.TrainingOptimizer",
        "l2l.meta.bound.Result",
        "l2l.sweep.runner.TrialContext",
    ),
    "`problems.algorithmic.model` and `.language`": (
        "problems.algorithmic.model.NeuralGPU",
        "problems.algorithmic.model.ConvolutionalGRU",
        "problems.algorithmic.model.DiagonalNeuralGPU",
        "problems.algorithmic.model.pretrained",
        "problems.algorithmic.model.Curriculum",
        "problems.algorithmic.language.run",
        "problems.algorithmic.language.FUNCTIONS",
        "problems.algorithmic.language.ARGUMENTS",
    ),
}
# The members that are public. Other classes' docstrings list their attributes.
MEMBERS = {
    "MetaOptimizer": ["meta_loss", "meta_minimize", "save", "load", "nets", "net_assignments"],
    "Net": ["initial_state", "__call__", "check_shape", "example_shape"],
    "Rule": ["initial_weights", "initial_state", "step", "shared", "check_shape", "example_shape"],
    "Arrays": ["zeros_like"],
    "TorchOptimizer": ["step", "state_dict", "load_state_dict"],
    "BoundOptimizer": ["reset", "update", "gradients", "metrics"],
    "TrainingOptimizer": ["step"],
    "Comparison": ["to_dict", "plot", "plot_traces"],
    "HyperConfig": ["report"],
    "Trial": ["trainable_name"],
    "TrialResult": ["result", "score", "has_trouble", "log"],
    "NeuralGPU": ["__call__"],
    "DiagonalNeuralGPU": ["__call__", "run"],
    "Curriculum": ["draw", "observe"],
}
CONFIG = {"heading_level": 3, "members_order": "source", "summary": False, "show_bases": False, "line_length": 120}


def page() -> str:
    """The page's text."""
    loader = griffe.GriffeLoader(search_paths=[PAGE.parents[1]], docstring_parser="google")
    for package in ("l2l", "problems"):
        loader.load(package)
    sections = {f"`{module}`": public_paths(module) for module in MODULES} | OTHER_SECTIONS
    parts = [HEAD]
    for title, paths in sections.items():
        parts.append(f"## {title}\n")
        parts += [rendered(loader.modules_collection[path]) for path in paths]
    return "\n".join(parts)


def public_paths(module: str) -> list[str]:
    """What a module exports, apart from its submodules."""
    imported = importlib.import_module(module)
    return [f"{module}.{name}" for name in imported.__all__ if not inspect.ismodule(getattr(imported, name))]


def rendered(found: griffe.Object | griffe.Alias) -> str:
    """One name's section. Types lose their links, since they have no entries here."""
    value = getattr(importlib.import_module(found.parent.path), found.name)
    if inspect.isfunction(value) and not found.is_function:
        found = made_at_run_time(found, value)
    if found.is_attribute and isinstance(value, dict):
        found.value = f"{{{': …, '.join(map(repr, value))}: …}}"  # Its keys say enough.
    config = CONFIG | {"members": MEMBERS.get(found.name, False), "inherited_members": found.name in MEMBERS}
    text = griffe2md.render_object_docs(found, config, format_md=True)
    text = re.sub(r"\[([^\[\]]+)\]\(#[^()]*\)", r"\1", text)
    return re.sub(r"<code>(.*?)</code>", lambda match: "`{}`".format(match[1].replace("\\", "")), text)


def made_at_run_time(found: griffe.Object | griffe.Alias, function: object) -> griffe.Function:
    """A function that a factory made, whose docstring and signature aren't in the source."""
    parameters = [
        griffe.Parameter(
            name,
            kind=griffe.ParameterKind[parameter.kind.name.lower()],
            default=None if parameter.default is parameter.empty else repr(parameter.default),
        )
        for name, parameter in inspect.signature(function).parameters.items()
    ]
    return griffe.Function(
        found.name,
        parameters=griffe.Parameters(*parameters),
        returns="Problem",
        docstring=griffe.Docstring(function.__doc__, parser="google", parser_options={"warnings": False}),
        parent=found.parent,
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
