"""Flags made from a model of settings, so that the two can't drift apart."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo

from l2l._support import documents
from l2l._support.files import writable
from l2l._support.importing import import_module
from l2l._support.readable import Json
from l2l._support.validation import Settings
from l2l.errors import UserError, inside

Flag = str | bool | None  # None if it wasn't given
Command = Callable[..., None]
Imports = Annotated[
    list[str] | None, typer.Option("--import", metavar="MODULE", help="A module that defines a saved net.")
]

Fresh = Annotated[bool, typer.Option("--fresh", help="Start anew. Earlier results are moved into a subfolder.")]

Markdown = Annotated[Path | None, typer.Option(help="Write the tables to this file as Markdown.")]
Latex = Annotated[Path | None, typer.Option(help="Write the tables to this file as LaTeX.")]

_SWITCH = re.compile(r"--(?P<no>no)?[-_]?second[-_]derivatives(?:=(?P<value>.*))?")
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json")


def with_plain_switches(arguments: list[str]) -> list[str]:
    """Rewrites the original's `--second_derivatives=True` and `--nosecond_derivatives` as Typer's switches."""
    plain = []
    remaining = list(arguments)
    while remaining:
        word = remaining.pop(0)
        switch = _SWITCH.fullmatch(word)
        if not switch:
            plain.append(word)
            continue
        value = switch["value"]
        if not value:
            is_next = remaining and remaining[0].lower() in _TRUTH
            value = remaining.pop(0) if is_next else "true"
        if value.lower() not in _TRUTH:
            raise UserError(f"should be true or false; got {value!r}", "second_derivatives")
        is_on = _TRUTH[value.lower()] != bool(switch["no"])
        plain.append("--second-derivatives" if is_on else "--no-second-derivatives")
    return plain


def flags_for(model: type[Settings]) -> Callable[[Command], Command]:
    """Gives a command that takes `**flags` a flag for each of the model's fields that it doesn't take itself."""

    def decorate(command: Command) -> Command:
        *declared, _ = inspect.signature(command).parameters.values()
        declared_names = [parameter.name for parameter in declared]
        fields = {name: field for name, field in model.model_fields.items() if not field.exclude}
        parameters = [_parameter(name, field) for name, field in fields.items() if name not in declared_names]
        parameters += [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in declared]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def values_of(model: type[Settings], flags: Mapping[str, Flag]) -> dict[str, Json]:
    """Collects the flags that were given. Those that take structures are YAML, inline or in a file."""
    values = {}
    for name, flag in flags.items():
        if flag is not None:
            takes_a_structure = model.model_fields[name].annotation is Any
            with inside(name):
                values[name] = _document(str(flag)) if takes_a_structure else flag
    return values


def import_all(modules: list[str] | None) -> None:
    """Imports the modules that `--import` names."""
    for module in modules or ():
        with inside("import"):
            import_module(module)


def check_outputs(images: Sequence[Path | None], tables: Sequence[Path | None]) -> list[Path]:
    """Refuses flags' files that can't be written, before the work that fills them. Returns those that were given."""
    for image in filter(None, images):
        from l2l.report import figures  # Matplotlib is slow to load.

        figures.format_of(image)
    return [writable(path) for path in (*images, *tables) if path]


def write_outputs(writers: Mapping[Callable[[Path], object], Path | None]) -> None:
    """Calls each function whose flag was given, with that flag's file."""
    for write, path in writers.items():
        if path:
            write(path)


def _parameter(name: str, field: FieldInfo) -> Parameter:
    """Makes a field's flag. Typer takes it as text and the model checks it, so errors are the same as in a sweep."""
    annotation: object
    if field.annotation in (bool, bool | None):
        annotation = Annotated[bool | None, typer.Option(help=field.description, show_default=False)]
    else:
        default = "" if field.default is None else f"  [default: {field.default}]"
        option = typer.Option(
            f"--{name.replace('_', '-')}", metavar=_metavar(field), help=f"{field.description}{default}"
        )
        annotation = Annotated[str | None, option]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(field: FieldInfo) -> str:
    """Shows a flag's choices, if its type is a Literal or a union with one."""
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [choice for kind in kinds for choice in get_args(kind) if isinstance(choice, str)]
    return "|".join(choices) or "VALUE"


def _document(flag: str) -> Json:
    if flag.lower().endswith(_DOCUMENT_SUFFIXES):
        return documents.read(Path(flag).expanduser())
    return documents.parse(flag)
