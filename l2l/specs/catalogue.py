"""The list that `l2l problems` prints."""

import inspect
from collections.abc import Iterator
from typing import NamedTuple

import problems
from l2l.nets.arrays import Shape
from l2l.specs.presets import PRESETS
from l2l.specs.problem_specs import FUNCTIONS, ProblemFactory, ProblemSpec, factories_of, task_family
from l2l.specs.settings import ProblemSettings
from problems.data.sources import shapes_only


class Entry(NamedTuple):
    """One problem in the list."""

    summary: str
    options: str
    variables: dict[str, Shape]


def describe(problem: ProblemSpec, settings: ProblemSettings) -> Entry:
    """Describes a problem's options and variables, without loading any of the built-in data sets."""
    first_factory = factories_of(problem, mode=None)[0]
    with shapes_only():
        tasks = task_family(problem, settings.model_copy(update={"target": "training"})).tasks
    return _entry(first_factory, {name: shape for task in tasks for name, shape in task.model.shapes.items()})


def everything(settings: ProblemSettings) -> Iterator[tuple[str, Entry]]:
    """Describes the presets, and then the functions that need options or have another name."""
    for name in PRESETS:
        yield name, describe(name, settings)
    for name in FUNCTIONS:
        if name not in PRESETS:
            yield name, _entry(ProblemFactory(getattr(problems, name), options={}), variables={})


def _entry(factory: ProblemFactory, variables: dict[str, Shape]) -> Entry:
    defaults = {name: parameter.default for name, parameter in inspect.signature(factory.function).parameters.items()}
    options = [
        name if value is inspect.Parameter.empty else f"{name}={value!r}"
        for name, value in (defaults | factory.options).items()
    ]
    summary = (inspect.getdoc(factory.function) or "").partition("\n")[0]
    return Entry(summary, ", ".join(options), variables)
