"""The nets that a run's settings ask for."""

import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from l2l._support.readable import Json
from l2l.checkpoint import net_file, pretrained
from l2l.errors import UserError, inside, listing
from l2l.experiment.presets import NetConfigs, Preset
from l2l.experiment.problem_specs import preset_of
from l2l.experiment.settings import ProblemSettings
from l2l.meta.optimizer import MetaOptimizer
from l2l.meta.options import DEFAULT_NET
from l2l.nets.assignments import Assignments
from l2l.results.reading import nets_within

_HAND_DESIGNED = ("Sgd", "Adam")
_NO_PRESET = Preset(function="", nets={"cw": DEFAULT_NET})


class OptimizerChoice(NamedTuple):
    """An optimizer, and the net assignments to bind it with."""

    optimizer: MetaOptimizer
    assignments: Assignments | None


def new_optimizer(settings: ProblemSettings) -> OptimizerChoice:
    """The preset's nets, as the settings change them."""
    nets = _net_configs(settings)
    with inside("nets"):
        return OptimizerChoice(MetaOptimizer(**nets), _assignments(settings, nets))


def given_optimizer(optimizer: MetaOptimizer, settings: ProblemSettings) -> OptimizerChoice:
    """One from the user's own code. It keeps the assignments that it was last bound with."""
    _refuse_net_settings(settings)
    return OptimizerChoice(optimizer, settings.net_assignments or optimizer.net_assignments)


def saved_optimizer(path: str | os.PathLike[str], settings: ProblemSettings) -> OptimizerChoice:
    """From a pretrained name, or a folder: of nets, of a trial, of a sweep, or of the original's files."""
    with inside("path"):
        place = nets_within(pretrained.resolved(Path(path)))
        files = net_file.at(place)
        if not all(net_file.read(file).description for file in files.values()):
            return _from_original_files(files, place, settings)
        _refuse_net_settings(settings)
        return OptimizerChoice(MetaOptimizer.load(place), settings.net_assignments)


def _refuse_net_settings(settings: ProblemSettings) -> None:
    if settings.nets or settings.net or settings.net_options:
        raise UserError("saved nets carry their own options; leave out nets, net and net_options")


def _from_original_files(files: dict[str, Path], place: Path, settings: ProblemSettings) -> OptimizerChoice:
    """They hold only weights, so the settings say what the nets are."""
    nets = _net_configs(settings)
    if len(nets) == len(files) == 1:
        files = dict(zip(nets, files.values(), strict=True))
    missing = [net_id for net_id, net in nets.items() if net_id not in files and net.get("net") not in _HAND_DESIGNED]
    if missing:
        raise UserError(f"{place} has no file for {listing(missing)} (it has: {listing(files)})")
    loaded = {net_id: net | {"net_path": files.get(net_id)} for net_id, net in nets.items()}
    return OptimizerChoice(MetaOptimizer(**loaded), _assignments(settings, nets))


def _net_configs(settings: ProblemSettings) -> NetConfigs:
    preset_nets = (preset_of(settings.problem) or _NO_PRESET).nets
    if settings.nets is not None and settings.net is not None:
        raise UserError("can't be given together with nets", "net")
    if settings.nets is not None:
        nets = _given_nets(settings.nets, preset_nets)
    elif settings.net is not None and any(net["net"] != settings.net for net in preset_nets.values()):
        nets = {"cw": {"net": settings.net}}
    else:
        nets = dict(preset_nets)
    if settings.net_options is not None:
        for net_id, net in nets.items():
            if len(nets) == 1 or net.get("net") not in _HAND_DESIGNED:
                nets[net_id] = _with_options(net, settings.net_options, "net_options")
    return nets


def _given_nets(written: object, preset_nets: NetConfigs) -> NetConfigs:
    nets = {}
    for net_id, config in _mapping(written, "nets").items():
        net = _mapping(config, f"nets.{net_id}")
        if net_id in preset_nets and net.keys() <= {"net_options"}:  # Options alone change the preset's net.
            net = _with_options(preset_nets[net_id], net.get("net_options"), f"nets.{net_id}.net_options")
        nets[net_id] = net
    return nets


def _assignments(settings: ProblemSettings, nets: NetConfigs) -> Assignments | None:
    if settings.net_assignments is not None:
        return settings.net_assignments
    preset = preset_of(settings.problem) or _NO_PRESET
    return preset.net_assignments if nets.keys() == preset.nets.keys() else None


def _with_options(net: dict[str, Json], options: object, place: str) -> dict[str, Json]:
    old = _mapping(net.get("net_options") or {}, place)
    new = {} if options is None else _mapping(options, place)
    if "preprocess_name" in new and new["preprocess_name"] != old.get("preprocess_name"):
        old.pop("preprocess_options", None)
    return net | {"net_options": old | new}


def _mapping(value: object, place: str) -> dict[str, Json]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise UserError(f"should be a mapping with names as keys; got {reprlib.repr(value)}", place)
    return dict(value)
