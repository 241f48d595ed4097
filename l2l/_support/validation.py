"""Checks of values and options, reported as UserError."""

import inspect
import operator
import reprlib
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

import pydantic

from l2l.errors import UserError, inside, unknown

Model = TypeVar("Model", bound=pydantic.BaseModel)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return operator.index(value) if hasattr(value, "__index__") and not hasattr(value, "__len__") else value


Whole = Annotated[int, pydantic.BeforeValidator(_number), pydantic.Field(ge=0)]
Count = Annotated[int, pydantic.BeforeValidator(_number), pydantic.Field(gt=0)]
Finite = Annotated[float, pydantic.BeforeValidator(_number), pydantic.Field(allow_inf_nan=False)]
Positive = Annotated[Finite, pydantic.Field(gt=0)]
NonNegative = Annotated[Finite, pydantic.Field(ge=0)]
Decay = Annotated[NonNegative, pydantic.Field(lt=1)]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


@cache
def _adapter(kind: Any) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(kind)


def check(kind: Any, value: Any, place: str = "") -> Any:
    """Returns `value` as the type `kind`."""
    try:
        return _adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        with inside(".".join(filter(None, [place, *map(str, first["loc"])]))):
            if isinstance(cause, UserError):
                raise cause from None
            if first["type"] == "missing":
                raise UserError("is required") from None
            message = first["msg"].removeprefix("Input ").removeprefix("Value error, ")
            raise UserError(f"{message}; got {reprlib.repr(first['input'])}") from None


def parse(model: type[Model], values: Any, kind: str = "option") -> Model:
    """Builds `model` from a mapping, suggesting the nearest key for an unknown one."""
    if not isinstance(values, Mapping):
        raise UserError(f"should be a mapping of {kind}s; got {reprlib.repr(values)}")
    for key in values:
        if key not in model.model_fields:
            raise unknown(kind, key, model.model_fields, str(key))
    return check(model, dict(values))


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """What `function` takes by name. A class that passes `**options` on takes its bases' too."""
    chain = [function]
    if isinstance(function, type):
        chain = [vars(base)["__init__"] for base in function.__mro__[:-1] if "__init__" in vars(base)]
    found: dict[str, inspect.Parameter] = {}
    for link in chain:
        own = inspect.signature(link).parameters
        named = {n: p for n, p in own.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        found |= {name: parameter for name, parameter in named.items() if name not in ("self", *found)}
        if not _takes_any(link):
            break
    return found


def takes(function: Callable[..., Any], argument: str) -> bool:
    try:
        return argument in inspect.signature(function).parameters
    except ValueError:  # Native functions may have no signature.
        return False


def _takes_any(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def complete_options(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` with `function`'s defaults filled in; an unknown or missing one is an error."""
    known = parameters(function)
    if isinstance(function, type) or not _takes_any(function):
        for name in options:
            if name not in known:
                raise unknown("option", name, known, str(name))
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in options:
            raise UserError("is required", name)
    return {name: parameter.default for name, parameter in known.items()} | dict(options)
