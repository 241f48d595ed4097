"""Builds a net from `{net, net_options, net_path}`, and describes it for saving."""

import json
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from l2l._support.naming import flattened, nested
from l2l._support.readable import Json
from l2l._support.seeds import framework_seed
from l2l._support.signatures import complete_options
from l2l._support.user_code import Digests, code_digests
from l2l._support.validation import Settings, parse
from l2l.checkpoint import net_file, pretrained
from l2l.checkpoint.net_file import Description
from l2l.checkpoint.provenance import Parent, digest_of
from l2l.errors import UserError, inside, listing
from l2l.nets import registry
from l2l.nets.plain import PlainNet, requested_generator
from l2l.nets.registry import NetClass
from l2l.nets.rule import Rule
from l2l.nets.weights import AnyNet, get_weights, set_weights

Options = dict[str, Any]  # a net's constructor's arguments


class NetConfig(Settings):
    """The keys that a user writes for one net."""

    net: Any = None  # a name or a class; `registry.find_class` checks it
    net_options: Options | None = None
    net_path: Path | None = None


class ConfiguredNet(NamedTuple):
    """A net, with how it was made."""

    net: AnyNet
    net_class: NetClass
    options: Options  # with the defaults filled in
    parent: Parent | None  # the weights that it was loaded with
    description: Description | None  # of the file that it was loaded from
    code: Digests  # of its class

    @property
    def is_loaded(self) -> bool:
        """Whether its weights came from a file."""
        return self.parent is not None

    def as_module(self) -> "ConfiguredNet":
        """Gives the same net as a Sonnet module, which loads TensorFlow."""
        if not isinstance(self.net, PlainNet):
            return self
        module = _build_module(self.net_class, self.options)
        set_weights(module, get_weights(self.net))
        return self._replace(net=module)

    def saved_options(self) -> tuple[dict[str, Json], list[str]]:
        """Gives the options as JSON values, and the names of those that can't be."""
        saved = {}
        unsaved = []
        for name, value in self.options.items():
            if name == "initializer":
                continue
            try:
                saved[name] = _as_json(value)
            except (TypeError, ValueError):
                unsaved.append(name)
        return saved, unsaved


def configure(written: object) -> ConfiguredNet:
    """Builds the net. A file supplies the class and the options that are left out."""
    config = parse(NetConfig, written, "key")
    with inside("net_path"):
        path = pretrained.resolved(config.net_path) if config.net_path else None
        file = net_file.read(path) if path else None
    saved = file.description if file else None
    with inside("net"):
        net_class = _net_class(config.net, saved, path)
    with inside("net_options"):
        options = config.net_options or {}
        options = complete_options(net_class, _merged(options, saved, path) if saved else options)
        net = build(net_class, options, is_loaded=file is not None)
    code = code_digests(net_class)
    if saved:
        net_file.warn_if_edited(saved, code)
    parent = None
    if file and path:
        _load(net, file, path)
        parent = Parent(source=pretrained.public_name(path), digest=digest_of(file.weights))
    return ConfiguredNet(net, net_class, options, parent, saved, code)


def build(net_class: NetClass, options: Options, is_loaded: bool = False) -> AnyNet:
    """Builds a net: as a Sonnet module if TensorFlow is in use, and otherwise as a plain net."""
    name = options.get("name")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        raise UserError(f"should be made of letters, digits and underscores; got {name!r}", "name")
    # A trial's draws mustn't depend on whether an earlier trial has loaded TensorFlow.
    needs_seeded_draws = framework_seed() is not None and not is_loaded
    uses_tensorflow = not requested_generator() and ("tensorflow" in sys.modules or needs_seeded_draws)
    if uses_tensorflow or not issubclass(net_class, Rule):
        return _build_module(net_class, options)
    return PlainNet(net_class(**options), requested_generator() or np.random.default_rng())


def _build_module(net_class: NetClass, options: Options) -> AnyNet:
    from l2l.nets.modules import building

    return building.build(net_class, options)


def _net_class(given: object, saved: Description | None, path: Path | None) -> NetClass:
    if given is None and saved:
        return registry.find_saved_class(saved.net)
    if given is None:
        reason = f", since {path} doesn't say which net it holds" if path else ""
        raise UserError(f"is required{reason} (built in: {listing(registry.BUILT_IN_RULES)})")
    net_class = registry.find_class(given)
    name = registry.class_name(net_class)
    if saved and _without_module(saved.net) != _without_module(name):
        raise UserError(f"is {name}, but {path} holds a {saved.net}")
    return net_class


def _without_module(class_name: str) -> str:
    """Drops the module from a class's name, since a script may have become a module."""
    return class_name.rpartition(":")[2]


def _merged(options: Options, saved: Description, path: Path | None) -> Options:
    for name in saved.unsaved_options:
        if name not in options:
            raise UserError(f"is required: it was a Python object, which {path} can't hold", name)
    for name, value in options.items():
        if (
            name in saved.net_options
            and name not in net_file.START_ONLY
            and not _agrees(value, saved.net_options[name])
        ):
            raise UserError(f"is {value!r}, but {path} was saved with {saved.net_options[name]!r}", name)
    return saved.net_options | options


def _agrees(value: object, saved: Json) -> bool:
    try:
        return (_as_json(value) or None) == (saved or None)  # No options and empty ones are the same.
    except (TypeError, ValueError):
        return False


def _load(net: AnyNet, file: net_file.NetFile, path: Path | None) -> None:
    weights = file.weights
    arrays = flattened(weights)
    present = flattened(get_weights(net))
    # Version 1 files may hold only the weights that Sonnet tracks.
    if file.version == 1 and arrays.keys() != present.keys() and arrays.keys() == _tracked_names(net):
        missing = listing(name for name in present if name not in arrays)
        warnings.warn(f"{path} has no values for {missing}, so these are untrained", stacklevel=1)
        weights = nested(present | arrays)
    try:
        set_weights(net, weights)
    except UserError as error:
        raise UserError(f"{path} doesn't fit this net: {error}", "net_path") from None


def _tracked_names(net: AnyNet) -> set[str]:
    if isinstance(net, PlainNet):
        return set(net.weights)
    from l2l.nets.modules.weights import module_variables

    return set(module_variables(net))


def _as_json(value: object) -> Json:
    return json.loads(json.dumps(value, default=_json_stand_in))


def _json_stand_in(value: object) -> Json:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    name = None
    if "tensorflow" in sys.modules:
        from l2l.nets.modules.arrays import name_of

        name = name_of(value)
    if name is None:
        raise TypeError(f"a {type(value).__name__} is not a JSON value")
    return name
