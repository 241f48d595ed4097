"""What `l2l problems` lists."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import problems
from l2l.experiment.presets import PRESETS
from l2l.experiment.problem_specs import FUNCTIONS, bound, members_of
from l2l.experiment.settings import ProblemSettings
from problems.data.sources import shapes_only


class Entry(NamedTuple):
    summary: str
    options: str
    variables: dict[str, tuple[int, ...]]


def describe(problem: Any, settings: ProblemSettings) -> Entry:
    function, options, _ = members_of(problem, None)[0]
    with shapes_only():
        bindings = bound(problem, settings).bindings
    variables = {name: tuple(variable.shape) for binding in bindings for name, variable in binding.variables.items()}
    return _entry(function, options)._replace(variables=variables)


def everything(settings: ProblemSettings) -> Iterator[tuple[str, Entry]]:
    """The presets, and then the functions that need options or have another name."""
    for name in PRESETS:
        yield name, describe(name, settings)
    for name in FUNCTIONS:
        if name not in PRESETS:
            yield name, _entry(getattr(problems, name), {})


def _entry(function: Any, given: dict[str, Any]) -> Entry:
    defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()} | given
    options = (name if value is inspect.Parameter.empty else f"{name}={value!r}" for name, value in defaults.items())
    return Entry((inspect.getdoc(function) or "").partition("\n")[0], ", ".join(options), {})
