"""Reads YAML 1.2 and JSON, within limits."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import ruamel.yaml
from ruamel.yaml import events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import Reader, ReaderError

from l2l._support.readable import Json
from l2l.errors import UserError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 50
MAX_VALUES = 100_000  # with aliases expanded

_CHARACTERS_PER_VALUE = 100  # A long text counts as several values.
_BYTE_ORDER_MARK = "\ufeff"
_INVISIBLE = {"\t": "tab", "\xa0": "no-break space"}


class _Constructor(SafeConstructor):
    """Leaves dates as text, as YAML 1.2 does."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read(path: Path) -> Json:
    """Reads the document in a file of UTF-8, or of UTF-16 with a byte order mark."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        text = content.decode(str(Reader(content).encoding))
        return parse(text.removeprefix(_BYTE_ORDER_MARK))
    except ReaderError:
        raise UserError(f"{path} is in another encoding, or isn't plain text; save it as UTF-8") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse(text: str) -> Json:
    """Parses a YAML or JSON document."""
    as_json = None
    with suppress(ValueError, RecursionError):
        as_json = json.loads(text)
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not.
    yaml = ruamel.yaml.YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        _check_limits(text)
        as_yaml = yaml.load(text)  # It also finds JSON's duplicate keys.
    except MarkedYAMLError as error:
        raise UserError(_explanation(error, text)) from None
    except UserError:
        raise
    except (ruamel.yaml.YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise UserError(f"it isn't YAML or JSON: {str(error).splitlines()[0]}") from None
    return as_yaml if as_json is None else as_json


def _explanation(error: MarkedYAMLError, text: str) -> str:
    line = (error.problem_mark or error.context_mark).line
    problem = str(error.problem).partition(" with value")[0].removeprefix("found ")
    explanation = f"line {line + 1}: {problem}"
    if error.context and error.context_mark:
        explanation += f" ({error.context} from line {error.context_mark.line + 1})"
    nearby = "".join(text.splitlines()[max(0, line - 1) : line + 1])
    for character, name in _INVISIBLE.items():
        if character in nearby:
            return f"{explanation}; replace the {name} near it with spaces"
    return explanation


@dataclass
class _Extent:
    """The size of a value, with its aliases expanded."""

    anchor: str | None = None
    values: int = 1
    height: int = 0


def _check_limits(text: str) -> None:
    """Measures the document that the aliases stand for, without building it."""
    unclosed = [_Extent(values=0)]  # the document, and then the collections that the parser is within
    anchored: dict[str, _Extent] = {}
    for event in ruamel.yaml.YAML(typ="safe", pure=True).parse(text):
        place = f"line {event.start_mark.line + 1}"
        if isinstance(event, events.CollectionStartEvent):
            unclosed.append(_Extent(event.anchor, height=1))
            finished = _Extent(values=0)
        elif isinstance(event, events.CollectionEndEvent):
            finished = unclosed.pop()
        elif isinstance(event, events.AliasEvent):
            if any(event.anchor == outer.anchor for outer in unclosed):
                raise UserError(f"{place}: the alias *{event.anchor} lies within its own value")
            original = anchored.get(event.anchor, _Extent())
            finished = _Extent(None, original.values, original.height)
        elif isinstance(event, events.ScalarEvent):
            finished = _Extent(event.anchor, 1 + len(event.value) // _CHARACTERS_PER_VALUE)
        else:
            continue
        if finished.anchor:
            anchored[finished.anchor] = finished
        parent = unclosed[-1]
        parent.values += finished.values
        parent.height = max(parent.height, finished.height + 1)
        if len(unclosed) - 1 + finished.height > MAX_DEPTH:
            raise UserError(f"{place}: nesting is deeper than the limit of {MAX_DEPTH}")
        if parent.values > MAX_VALUES:
            raise UserError(f"{place}: with aliases expanded, there are more values than the limit of {MAX_VALUES:,}")
