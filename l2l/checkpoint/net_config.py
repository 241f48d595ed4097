"""Builds a net from `{net, net_options, net_path}`, and describes it for saving."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from l2l._support.validation import Settings, complete_options, parse
from l2l.checkpoint import net_file
from l2l.checkpoint import pretrained as shipped
from l2l.errors import UserError, inside, listing
from l2l.nets import registry
from l2l.nets.base import Net
from l2l.nets.preprocess import name_of
from l2l.nets.weights import set_weights

_START_ONLY = {"initializer", "name"}  # options that don't change what a trained net does


class NetConfig(Settings):
    net: Any = None
    net_options: dict[str, Any] | None = None
    net_path: Path | None = None


class Configured(NamedTuple):
    net: Net
    options: dict[str, Any]
    loaded: net_file.Description | None

    def saved_options(self) -> tuple[dict[str, Any], list[str]]:
        """The options as JSON values, and the names of those that can't be."""
        saved, unsaved = {}, []
        for name, value in self.options.items():
            try:
                if name != "initializer":
                    saved[name] = _as_json(value)
            except (TypeError, ValueError):
                unsaved.append(name)
        return saved, unsaved


def configure(values: Any) -> Configured:
    config = parse(NetConfig, values, "key")
    options = dict(config.net_options or {})
    with inside("net_path"):
        path = config.net_path and shipped.resolved(config.net_path)
        file = net_file.read(path) if path else None
    saved = file and file.description
    if config.net is None and not saved:
        reason = f", since {path} doesn't say which net it holds" if file else ""
        raise UserError(f"is required{reason} (built in: {listing(registry.BUILT_IN)})", "net")
    with inside("net"):
        net_class = (
            registry.find_saved_class(saved.net) if saved and config.net is None else registry.find_class(config.net)
        )
        if saved and _short(saved.net) != _short(registry.class_name(net_class)):
            raise UserError(f"is {registry.class_name(net_class)}, but {path} holds a {saved.net}")
    with inside("net_options"):
        options = complete_options(net_class, _merged(options, saved, path) if saved else options)
        net = registry.build(net_class, options)
    if file:
        try:
            set_weights(net, file.weights)
        except UserError as error:
            raise UserError(f"{path} doesn't fit this net: {error}", "net_path") from None
    return Configured(net, options, saved)


def _short(class_name: str) -> str:
    """A class is the same one in a script that has become a module."""
    return class_name.rpartition(":")[2]


def _merged(options: dict[str, Any], saved: net_file.Description, path: Path | None) -> dict[str, Any]:
    for name in saved.unsaved_options:
        if name not in options:
            raise UserError(f"is required: it was a Python object, which {path} can't hold", name)
    for name, value in options.items():
        if name in saved.net_options and name not in _START_ONLY and not _agrees(value, saved.net_options[name]):
            raise UserError(f"is {value!r}, but {path} was saved with {saved.net_options[name]!r}", name)
    return saved.net_options | options


def _agrees(value: Any, saved: Any) -> bool:
    try:
        return (_as_json(value) or None) == (saved or None)
    except (TypeError, ValueError):
        return False


def _as_json(value: Any) -> Any:
    def convert(thing: Any) -> Any:
        if isinstance(thing, np.ndarray | np.generic):
            return thing.tolist()
        if isinstance(thing, Mapping):
            return dict(thing)
        if isinstance(thing, os.PathLike):
            return os.fspath(thing)
        if (name := name_of(thing)) is thing:
            raise TypeError
        return name

    return json.loads(json.dumps(value, default=convert))
