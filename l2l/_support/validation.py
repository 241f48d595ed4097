"""Checks of values and settings, reported as UserError."""

import inspect
import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from typing import Annotated, Any, NoReturn, ParamSpec, SupportsIndex, TypeVar

import pydantic

from l2l.errors import UserError, inside, unknown

Model = TypeVar("Model", bound=pydantic.BaseModel)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _as_number(value: object) -> object:
    """Takes NumPy's integers, and refuses the booleans that pydantic would take."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, SupportsIndex) and not hasattr(value, "__len__"):
        return operator.index(value)
    return value


Whole = Annotated[int, pydantic.BeforeValidator(_as_number), pydantic.Field(ge=0)]
Count = Annotated[int, pydantic.BeforeValidator(_as_number), pydantic.Field(gt=0)]
Finite = Annotated[float, pydantic.BeforeValidator(_as_number), pydantic.Field(allow_inf_nan=False)]
Positive = Annotated[Finite, pydantic.Field(gt=0)]
NonNegative = Annotated[Finite, pydantic.Field(ge=0)]
Decay = Annotated[NonNegative, pydantic.Field(lt=1)]


class Settings(pydantic.BaseModel):
    """Named values that can't change, and that refuse unknown names."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


@cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[object]:
    return pydantic.TypeAdapter(kind)


def check(kind: object, value: object, place: str = "") -> Any:
    """Converts `value` to the type `kind`, or raises a UserError at `place`."""
    try:
        return _adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
    with inside(place):
        _raise_user_error(first, first["loc"])


def validated(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Checks a function's arguments with pydantic's `validate_call`, and names a wrong one in a UserError."""
    checked = pydantic.validate_call(config=pydantic.ConfigDict(arbitrary_types_allowed=True))(function)
    names = dict(enumerate(inspect.signature(function).parameters))

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return checked(*arguments, **named)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
        argument, *within = first["loc"]
        _raise_user_error(first, [names.get(argument, argument), *within])  # type: ignore[arg-type]

    return call


def parse(model: type[Model], values: object, kind: str = "option") -> Model:
    """Builds `model` from a mapping, suggesting the nearest key for an unknown one."""
    if not isinstance(values, Mapping):
        raise UserError(f"should be a mapping of {kind}s; got {reprlib.repr(values)}")
    for key in values:
        if key not in model.model_fields:
            raise unknown(kind, key, model.model_fields, str(key))
    return check(model, dict(values))


def _raise_user_error(error: Mapping[str, Any], path: Sequence[object]) -> NoReturn:
    with inside(".".join(map(str, path))):
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, UserError):
            raise cause
        if error["type"].startswith("missing"):
            raise UserError("is required")
        message = error["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise UserError(f"{message}; got {reprlib.repr(error['input'])}")
