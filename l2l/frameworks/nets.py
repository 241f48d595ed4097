"""An optimizer's nets as rules and NumPy weights, which any framework can take."""

import base64
import copy
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeAlias, TypeGuard

import numpy as np
import pydantic

from l2l._support.naming import flattened, in_a_layer, nested
from l2l._support.signatures import complete_options
from l2l._support.user_code import code_digests
from l2l._support.validation import Count, check
from l2l.checkpoint import net_file, pretrained
from l2l.checkpoint.folders import saved_files
from l2l.checkpoint.net_file import Description
from l2l.errors import UserError, inside, listing, unknown
from l2l.nets.assignments import Assignments, NamesByNet, patterns_of
from l2l.nets.registry import BUILT_IN_RULES, find_rule
from l2l.nets.rule import Rule, initial_weight_arrays
from l2l.results.reading import holds_nets, nets_within

if TYPE_CHECKING:
    from l2l.checkpoint.net_set import NetSet

Source: TypeAlias = "NetSet | Nets | str | os.PathLike[str]"  # a MetaOptimizer, a pretrained name or a folder
Packed = list[tuple[str, str]]  # each net's id, and its .l2l file in Base64

_Steps = Annotated[Count, pydantic.Field(lt=2**31)]  # Steps are counted in int32.


class LoadedNet(NamedTuple):
    """One net, which shares nothing with its source."""

    rule: Rule
    weights: dict[str, np.ndarray]  # by the rule's names, in its order
    description: Description


Nets = dict[str, LoadedNet]
Adapter = Callable[[str, "NetSet | Path"], LoadedNet]  # for a net that is no rule, given its id and where it is


def refuse(net_id: str, source: "NetSet | Path") -> LoadedNet:
    """Refuses a net that is no rule. It is the adapter of the frameworks that can't run TensorFlow's code."""
    description = _description(source) if isinstance(source, Path) else source.describe(net_id)
    if description.unsaved_options:
        cause = f"has Python objects as options ({listing(description.unsaved_options)})"
    elif isinstance(source, Path):
        cause = f"is written in TensorFlow, or its module {description.net.partition(':')[0]} hasn't been imported"
    else:
        cause = "is written in TensorFlow"
    raise UserError(
        f'the net "{description.net}" {cause}. '
        "Outside TensorFlow, a net is a built-in one or a subclass of l2l.nets.Rule",
        net_id,
    )


def checked_steps(steps: object) -> int | None:
    """Checks an optimizer's `steps` argument."""
    return None if steps is None else check(_Steps, steps, "steps")


def load(source: "Source | None", adapt: Adapter = refuse) -> Nets:
    """Loads the nets that a user means by an optimizer's `optimizer` argument."""
    if source is None:
        source = pretrained.PREFIX + pretrained.DEFAULT
    if isinstance(source, dict) and source and all(isinstance(net, LoadedNet) for net in source.values()):
        return source
    if is_net_set(source):
        return {net_id: _from_net_set(net_id, source, adapt) for net_id in source.held_nets}
    return {net_id: _from_file(net_id, file, adapt) for net_id, file in saved_files(place_of(source)).items()}


def is_net_set(source: object) -> "TypeGuard[NetSet]":
    """Whether `source` is a MetaOptimizer or another set of nets. It doesn't load TensorFlow to find out."""
    module = sys.modules.get("l2l.checkpoint.net_set")
    return module is not None and isinstance(source, module.NetSet)


def patterns_for(nets: Nets, assignments: Assignments | None) -> NamesByNet:
    """Gives the names and patterns that each net is given: by default, those that it was saved or last bound with."""
    saved = net_file.saved_assignments({net_id: net.description for net_id, net in nets.items()})
    if assignments is None and saved.keys() >= nets.keys():
        assignments = saved
    with inside("net_assignments"):
        return patterns_of(assignments, list(nets))


def packed(nets: Nets, advice: str = "") -> Packed:
    """Raises a UserError if the nets couldn't be built again from their files."""
    files = []
    for net_id, net in nets.items():
        if net.description.unsaved_options:
            names = listing(net.description.unsaved_options)
            raise UserError(f"Python objects as options can't be saved: {names}. {advice}".strip(), net_id)
        weights = nested({in_a_layer(name): weight for name, weight in net.weights.items()})
        files.append((net_id, base64.b64encode(net_file.encode(weights, net.description)).decode()))
    return files


def unpacked(files: Sequence[Sequence[str]], adapt: Adapter = refuse) -> Nets:
    """Builds the nets again that `packed` was given."""
    nets: Nets = {}
    with tempfile.TemporaryDirectory() as folder:
        for net_id, text in files:
            path = Path(folder, f"{len(nets)}{net_file.SUFFIX}")
            path.write_bytes(base64.b64decode(text))
            nets[net_id] = _from_file(net_id, path, adapt)
    return nets


def place_of(source: object) -> Path:
    """Finds the file or the folder of nets that a user means by a name or a path."""
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            f"`optimizer` is a MetaOptimizer, a pretrained name or a folder; got {source!r}. "
            "Give a rate by name, as learning_rate= or PyTorch's lr="
        )
    if source in pretrained.names():
        if holds_nets(Path(source)):
            raise UserError(
                f'"{source}" is a pretrained optimizer and also a folder of nets; '
                f'write "{pretrained.PREFIX}{source}" or "./{source}"'
            )
        return pretrained.file_of(str(source))
    place = pretrained.resolved(Path(source))
    if not place.exists():
        raise unknown("folder or pretrained optimizer", source, pretrained.names())
    return nets_within(place)


def _from_net_set(net_id: str, net_set: "NetSet", adapt: Adapter) -> LoadedNet:
    description = net_set.describe(net_id)
    is_built_in = description.net in BUILT_IN_RULES
    if not find_rule(description.net) or (is_built_in and description.unsaved_options):
        return adapt(net_id, net_set)
    rule = copy.deepcopy(net_set.held_nets[net_id].rule)
    return LoadedNet(rule, _fitted(rule, flattened(net_set.save()[net_id])), description)


def _from_file(net_id: str, path: Path, adapt: Adapter) -> LoadedNet:
    description = _description(path)
    rule_class = find_rule(description.net)
    if not rule_class or description.unsaved_options:
        return adapt(net_id, path)
    net_file.warn_if_edited(description, code_digests(rule_class))
    try:
        rule = rule_class(**complete_options(rule_class, description.net_options))
        return LoadedNet(rule, _fitted(rule, flattened(net_file.read(path).weights)), description)
    except UserError as error:
        raise UserError(f"{path} doesn't fit its net: {error}", net_id) from None


def _description(path: Path) -> Description:
    description = net_file.read(path).description
    if description is None:
        raise UserError(f"{path} doesn't say which net it holds")
    return description


def _fitted(rule: Rule, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    start = initial_weight_arrays(rule)
    expected = {in_a_layer(name): weight.shape for name, weight in start.items()}
    found = {name: array.shape for name, array in arrays.items()}
    if found != expected:
        raise UserError(f"its weights are {found}, but the net's are {expected}")
    weights = {name: arrays[in_a_layer(name)].astype(np.float32) for name in start}
    if not all(np.isfinite(weight).all() for weight in weights.values()):
        raise UserError("it holds values that are not finite")
    return weights
