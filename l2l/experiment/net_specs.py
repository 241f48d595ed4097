"""The nets that a run's settings ask for."""

import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from l2l.checkpoint import net_file
from l2l.checkpoint import pretrained as shipped
from l2l.errors import UserError, inside, listing
from l2l.experiment.presets import Preset
from l2l.experiment.problem_specs import preset_of
from l2l.experiment.settings import ProblemSettings
from l2l.meta.optimizer import MetaOptimizer
from l2l.meta.options import DEFAULT_NET
from l2l.results import records


def _mapping(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise UserError(f"should be a mapping with names as keys; got {reprlib.repr(value)}", place)
    return dict(value)


def _nets(settings: ProblemSettings) -> tuple[dict[str, Any], Any]:
    preset = preset_of(settings.problem) or Preset("", {"cw": DEFAULT_NET})
    if settings.nets is not None and settings.net is not None:
        raise UserError("can't be given together with nets", "net")
    nets = dict(preset.nets)
    if settings.nets is not None:
        nets = {key: _mapping(net, f"nets.{key}") for key, net in _mapping(settings.nets, "nets").items()}
        for key, net in nets.items():  # Options alone change the preset's net of that id.
            if key in preset.nets and net.keys() <= {"net_options"}:
                nets[key] = _with_options(preset.nets[key], net.get("net_options"), f"nets.{key}.net_options")
    elif settings.net is not None and any(net["net"] != settings.net for net in nets.values()):
        nets = {"cw": {"net": settings.net}}
    if settings.net_options is not None:
        learned = [key for key, net in nets.items() if len(nets) == 1 or net.get("net") not in ("Sgd", "Adam")]
        nets |= {key: _with_options(nets[key], settings.net_options, "net_options") for key in learned}
    inherited = preset.net_assignments if nets.keys() == preset.nets.keys() else None
    return nets, inherited if settings.net_assignments is None else settings.net_assignments


def _with_options(net: dict[str, Any], options: Any, place: str) -> dict[str, Any]:
    old, new = _mapping(net.get("net_options") or {}, place), _mapping({} if options is None else options, place)
    if new.get("preprocess_name", old.get("preprocess_name")) != old.get("preprocess_name"):
        old.pop("preprocess_options", None)
    return net | {"net_options": old | new}


def new_optimizer(settings: ProblemSettings) -> tuple[MetaOptimizer, Any]:
    """The optimizer and its net assignments."""
    nets, assignments = _nets(settings)
    with inside("nets"):
        return MetaOptimizer(**nets), assignments


def saved_optimizer(path: str, settings: ProblemSettings) -> tuple[MetaOptimizer, Any]:
    """From a pretrained name, or a folder: of nets, of a trial, of a sweep, or of the original's files."""
    with inside("path"):
        place = records.nets_within(shipped.resolved(Path(path)))
        files = {place.stem: place} if place.is_file() else net_file.in_folder(place)
        if not files or all(net_file.read(file).description for file in files.values()):
            if settings.nets or settings.net or settings.net_options:
                raise UserError("saved nets carry their own options; leave out nets, net and net_options")
            return MetaOptimizer.load(place), settings.net_assignments
        nets, assignments = _nets(settings)
        if len(nets) == len(files) == 1:
            files = dict(zip(nets, files.values(), strict=True))
        if missing := [key for key, net in nets.items() if key not in files and net.get("net") not in ("Sgd", "Adam")]:
            raise UserError(f"{place} has no file for {listing(missing)} (it has: {listing(files)})")
        return MetaOptimizer(**{key: net | {"net_path": files.get(key)} for key, net in nets.items()}), assignments
