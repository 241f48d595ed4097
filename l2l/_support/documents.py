"""Reads YAML 1.2 and JSON as people save them, within limits."""

import codecs
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import ruamel.yaml
from ruamel.yaml import events
from ruamel.yaml.constructor import SafeConstructor

from l2l.errors import UserError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 50
MAX_VALUES = 100_000  # with aliases expanded

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class _Constructor(SafeConstructor):
    """Leaves dates as text, as YAML 1.2 does."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        return parse(_decode(content))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _decode(content: bytes) -> str:
    unmarked = "utf-16-be" if content[:1] == b"\0" else "utf-16-le" if content[1:2] == b"\0" else "utf-8-sig"
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), unmarked)
    for attempt in [encoding, "cp1252"] if encoding == "utf-8-sig" else [encoding]:
        with suppress(UnicodeDecodeError):
            return content.decode(attempt)
    raise UserError("it isn't text; save it as UTF-8")


def parse(text: str) -> Any:
    as_json = None
    with suppress(ValueError, RecursionError):
        as_json = json.loads(text)
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not.
    yaml = ruamel.yaml.YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        _check_limits(text)
        as_yaml = yaml.load(text)  # It also finds JSON's duplicate keys.
        return as_yaml if as_json is None else as_json
    except ruamel.yaml.error.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem).partition(" with value")[0].removeprefix("found ")
        began = (
            f" ({error.context} from line {error.context_mark.line + 1})"
            if error.context and error.context_mark
            else ""
        )
        raise UserError(f"line {mark.line + 1}: {problem}{began}{_hint(text, mark.line)}") from None
    except UserError:
        raise
    except (ruamel.yaml.YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise UserError(f"it isn't YAML or JSON: {str(error).splitlines()[0]}") from None


def _hint(text: str, line: int) -> str:
    near = "".join(text.splitlines()[max(0, line - 1) : line + 1])
    invisible = {"\t": "tab", "\xa0": "no-break space"}
    return next((f"; replace the {name} near it with spaces" for mark, name in invisible.items() if mark in near), "")


def _check_limits(text: str) -> None:
    """Measures the document that the aliases stand for, without building it."""
    count = 0
    opened: list[list[Any]] = []  # each collection's anchor, the count before it, and its height so far
    anchored: dict[str, tuple[int, int]] = {}
    for event in ruamel.yaml.YAML(typ="safe", pure=True).parse(text):
        place, anchor, size, height = f"line {event.start_mark.line + 1}", None, 1, 0
        if isinstance(event, events.CollectionStartEvent):
            opened.append([event.anchor, count, 0])
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, inner = opened.pop()
            size, height = count - before + 1, inner + 1
        elif isinstance(event, events.AliasEvent):
            if any(event.anchor == outer for outer, *_ in opened):
                raise UserError(f"{place}: the alias *{event.anchor} lies within its own value")
            size, height = anchored.get(event.anchor, (1, 0))
            count += size
        elif isinstance(event, events.ScalarEvent):
            anchor, size = event.anchor, 1 + len(event.value) // 100
            count += size
        count += isinstance(event, events.CollectionEndEvent)
        if anchor:
            anchored[anchor] = size, height
        if opened:
            opened[-1][2] = max(opened[-1][2], height)
        if len(opened) + height > MAX_DEPTH:
            raise UserError(f"{place}: nesting is deeper than the limit of {MAX_DEPTH}")
        if count > MAX_VALUES:
            raise UserError(f"{place}: with aliases expanded, there are more values than the limit of {MAX_VALUES:,}")
