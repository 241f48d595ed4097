"""The parameters of functions and classes."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter

from l2l.errors import UserError, unknown

_NAMED_KINDS = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def parameters(function: Callable[..., object]) -> dict[str, Parameter]:
    """Lists the parameters that `function` takes by name. A class that passes `**options` on takes its bases' too."""
    chain = [function]
    if isinstance(function, type):
        chain = [vars(base)["__init__"] for base in function.__mro__[:-1] if "__init__" in vars(base)]
    found: dict[str, Parameter] = {}
    for link in chain:
        for name, parameter in inspect.signature(link).parameters.items():
            if parameter.kind in _NAMED_KINDS and name != "self":
                found.setdefault(name, parameter)
        if not _takes_any_name(link):
            break
    return found


def takes(function: Callable[..., object], argument: str) -> bool:
    """Whether `function` has a parameter of this name."""
    try:
        return argument in inspect.signature(function).parameters
    except ValueError:  # Native functions may have no signature.
        return False


def requires(function: Callable[..., object], argument: str) -> bool:
    """Whether `function` has a parameter of this name without a default."""
    return takes(function, argument) and inspect.signature(function).parameters[argument].default is Parameter.empty


def complete_options(function: Callable[..., object], options: Mapping[str, object]) -> dict[str, object]:
    """Fills `function`'s defaults into `options`. An unknown or missing option is a UserError."""
    known = parameters(function)
    if isinstance(function, type) or not _takes_any_name(function):
        for name in options:
            if name not in known:
                raise unknown("option", name, known, str(name))
    for name, parameter in known.items():
        if parameter.default is Parameter.empty and name not in options:
            raise UserError("is required", name)
    defaults = {name: parameter.default for name, parameter in known.items()}
    return defaults | dict(options)


def _takes_any_name(function: Callable[..., object]) -> bool:
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    return Parameter.VAR_KEYWORD in kinds
