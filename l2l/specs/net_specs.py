"""The nets that a run's settings ask for."""

import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from l2l._support.readable import Json
from l2l.checkpoint import net_file, pretrained
from l2l.errors import UserError, inside, listing
from l2l.meta.optimizer import MetaOptimizer
from l2l.nets.assignments import Assignments
from l2l.results.reading import holds_nets, nets_within
from l2l.specs.presets import NetConfigs, preset_nets, preset_of, with_options
from l2l.specs.settings import ProblemSettings

_HAND_DESIGNED = ("Sgd", "Adam")


class OptimizerChoice(NamedTuple):
    """An optimizer, and the net assignments to bind it with."""

    optimizer: MetaOptimizer
    assignments: Assignments | None


def new_optimizer(settings: ProblemSettings) -> OptimizerChoice:
    """Makes the preset's nets, as the settings change them."""
    nets = _net_configs(settings)
    with inside("nets"):
        return OptimizerChoice(MetaOptimizer(**nets), _assignments(settings, nets))


def given_optimizer(optimizer: MetaOptimizer, settings: ProblemSettings) -> OptimizerChoice:
    """Takes an optimizer from the user's own code. It keeps the assignments that it was last bound with."""
    _refuse_net_settings(settings)
    return OptimizerChoice(optimizer, settings.net_assignments or optimizer.net_assignments)


def saved_optimizer(path: str | os.PathLike[str], settings: ProblemSettings) -> OptimizerChoice:
    """Loads a pretrained name, or a folder: of nets, of a trial, of a sweep, or of the original's files."""
    with inside("path"):
        place = nets_within(place_of(path))
        files = net_file.at(place)
        if not all(net_file.read(file).description for file in files.values()):
            return _from_original_files(files, place, settings)
        _refuse_net_settings(settings)
        return OptimizerChoice(MetaOptimizer.load(place), settings.net_assignments)


def place_of(path: str | os.PathLike[str]) -> Path:
    """Finds what a path means. A folder of nets comes before a pretrained name, as in the original's `--path=mnist`."""
    if path in pretrained.names() and not (holds_nets(Path(path)) or net_file.at(Path(path))):
        return pretrained.file_of(str(path))
    return pretrained.resolved(Path(path))


def _refuse_net_settings(settings: ProblemSettings) -> None:
    if settings.nets or settings.net or settings.net_options:
        raise UserError("saved nets carry their own options; leave out nets, net and net_options")


def _from_original_files(files: dict[str, Path], place: Path, settings: ProblemSettings) -> OptimizerChoice:
    """Loads the original's files. They hold only weights, so the settings say what the nets are."""
    nets = _net_configs(settings)
    if len(nets) == len(files) == 1:
        files = dict(zip(nets, files.values(), strict=True))
    missing = [net_id for net_id, net in nets.items() if net_id not in files and net.get("net") not in _HAND_DESIGNED]
    if missing:
        raise UserError(f"{place} has no file for {listing(missing)} (it has: {listing(files)})")
    loaded = {net_id: net | {"net_path": files.get(net_id)} for net_id, net in nets.items()}
    return OptimizerChoice(MetaOptimizer(**loaded), _assignments(settings, nets))


def _net_configs(settings: ProblemSettings) -> NetConfigs:
    in_preset = preset_nets(settings.problem)
    if settings.nets is not None and settings.net is not None:
        raise UserError("can't be given together with nets", "net")
    if settings.nets is not None:
        nets = _given_nets(settings.nets, in_preset)
    elif settings.net is not None and any(net["net"] != settings.net for net in in_preset.values()):
        nets = {"cw": {"net": settings.net}}
    else:
        nets = dict(in_preset)
    if settings.net_options is not None:
        for net_id, net in nets.items():
            if len(nets) == 1 or net.get("net") not in _HAND_DESIGNED:
                nets[net_id] = _with_options(net, settings.net_options, "net_options")
    return nets


def _given_nets(written: object, in_preset: NetConfigs) -> NetConfigs:
    nets = {}
    for net_id, config in _mapping(written, "nets").items():
        net = _mapping(config, f"nets.{net_id}")
        if net_id in in_preset and net.keys() <= {"net_options"}:  # Options alone change the preset's net.
            net = _with_options(in_preset[net_id], net.get("net_options"), f"nets.{net_id}.net_options")
        nets[net_id] = net
    return nets


def _assignments(settings: ProblemSettings, nets: NetConfigs) -> Assignments | None:
    if settings.net_assignments is not None:
        return settings.net_assignments
    preset = preset_of(settings.problem)
    return preset.net_assignments if preset and nets.keys() == preset.nets.keys() else None


def _with_options(net: dict[str, Json], options: object, place: str) -> dict[str, Json]:
    old = _mapping(net.get("net_options") or {}, place)
    new = {} if options is None else _mapping(options, place)
    return net | {"net_options": with_options(old, new)}


def _mapping(value: object, place: str) -> dict[str, Json]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise UserError(f"should be a mapping with names as keys; got {reprlib.repr(value)}", place)
    return dict(value)
