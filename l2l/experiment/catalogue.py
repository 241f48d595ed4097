"""What `l2l problems` lists."""

import inspect
from collections.abc import Iterator
from typing import NamedTuple

import problems
from l2l.experiment.presets import PRESETS
from l2l.experiment.problem_specs import FUNCTIONS, Member, ProblemSpec, bound, members_of
from l2l.experiment.settings import ProblemSettings
from l2l.nets.base import Shape
from problems.data.sources import shapes_only


class Entry(NamedTuple):
    """One problem in the list."""

    summary: str
    options: str
    variables: dict[str, Shape]


def describe(problem: ProblemSpec, settings: ProblemSettings) -> Entry:
    """It needs none of the built-in data sets."""
    first_member = members_of(problem, mode=None)[0]
    with shapes_only():
        bindings = bound(problem, settings.model_copy(update={"target": "training"})).bindings
    return _entry(first_member, {name: shape for binding in bindings for name, shape in binding.model.shapes.items()})


def everything(settings: ProblemSettings) -> Iterator[tuple[str, Entry]]:
    """The presets, and then the functions that need options or have another name."""
    for name in PRESETS:
        yield name, describe(name, settings)
    for name in FUNCTIONS:
        if name not in PRESETS:
            yield name, _entry(Member(getattr(problems, name), options={}), variables={})


def _entry(member: Member, variables: dict[str, Shape]) -> Entry:
    defaults = {name: parameter.default for name, parameter in inspect.signature(member.function).parameters.items()}
    options = [
        name if value is inspect.Parameter.empty else f"{name}={value!r}"
        for name, value in (defaults | member.options).items()
    ]
    summary = (inspect.getdoc(member.function) or "").partition("\n")[0]
    return Entry(summary, ", ".join(options), variables)
