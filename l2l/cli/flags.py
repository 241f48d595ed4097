"""Flags made from a model of settings, so that the two can't drift apart."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import pydantic
import typer

from l2l._support import documents
from l2l._support.importing import import_module
from l2l.errors import UserError, inside

Imports = Annotated[
    list[str] | None, typer.Option("--import", metavar="MODULE", help="A module that defines a saved net.")
]
_SWITCH = re.compile(r"--(no)?[-_]?second[-_]derivatives(?:=(.*))?")
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def with_plain_switches(arguments: list[str]) -> list[str]:
    """The original's switch also came as `--second_derivatives=True` and `--nosecond_derivatives`."""
    plain, rest = [], list(arguments)
    while rest:
        match = _SWITCH.fullmatch(word := rest.pop(0))
        if match:
            value = match[2] or (rest.pop(0) if rest and rest[0].lower() in _TRUTH else "true")
            if value.lower() not in _TRUTH:
                raise UserError(f"should be true or false; got {value!r}", "second_derivatives")
            word = "--second-derivatives" if _TRUTH[value.lower()] != bool(match[1]) else "--no-second-derivatives"
        plain.append(word)
    return plain


def flags_for(model: type[pydantic.BaseModel]) -> Callable[[Any], Any]:
    """Gives a command that takes `**flags` one flag for each of the model's fields."""

    def parameter(name: str, field: Any) -> inspect.Parameter:
        choices = [word for kind in (field.annotation, *get_args(field.annotation)) for word in get_args(kind)]
        metavar = "|".join(word for word in choices if isinstance(word, str)) or "VALUE"
        default = "" if field.default is None else f"  [default: {field.default}]"
        if field.annotation is bool:
            kind: Any = Annotated[bool | None, typer.Option(help=field.description, show_default=False)]
        else:
            kind = Annotated[
                str | None,
                typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=field.description + default),
            ]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)

    def decorate(command: Any) -> Any:
        own = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(command).parameters.values()][:-1]
        parameters = [*(parameter(name, field) for name, field in model.model_fields.items()), *own]
        command.__signature__ = inspect.Signature(parameters)
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def values_of(model: type[pydantic.BaseModel], flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given. Those that take structures are YAML, inline or in a file."""
    values = {name: value for name, value in flags.items() if value is not None}
    for name, value in values.items():
        if model.model_fields[name].annotation is Any:
            with inside(name):
                is_file = re.search(r"\.(ya?ml|json)$", value, re.IGNORECASE)
                values[name] = documents.read(Path(value).expanduser()) if is_file else documents.parse(value)
    return values


def import_all(modules: list[str] | None) -> None:
    for module in modules or ():
        with inside("import"):
            import_module(module)
