"""What a saved optimizer is and what made it, for `l2l inspect` and for its model card."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from l2l._support.naming import flattened
from l2l._support.readable import Json
from l2l._support.shareable import HIDDEN_FOLDER
from l2l.checkpoint import net_file
from l2l.checkpoint.provenance import Training, digest_of
from l2l.errors import listing
from l2l.report.command import obstacle_to_command, train_command
from l2l.report.text import printable, text

_LABEL_WIDTH = 12


@dataclass(frozen=True, repr=False)
class Inspection:
    """The result of `l2l.inspect`. It prints as `l2l inspect` does.

    Attributes:
        nets: By id: the `net`, its `net_options`, the `shapes` of its weights, their `digest`, the `variables` that it
            last stepped, and its `provenance`. That is a list of its trainings, oldest first, each with its `command`.
    """

    nets: dict[str, dict[str, Json]]

    @classmethod
    def of(cls, files: Mapping[str, Path]) -> "Inspection":
        """Reads net files, given by their ids. Nothing that they name is imported."""
        return cls({net_id: _entry(net_file.read(path)) for net_id, path in files.items()})

    def __repr__(self) -> str:
        sections = [section for net_id, net in self.nets.items() for section in _sections(net_id, net)]
        return printable("\n\n".join(sections))


def _entry(file: net_file.NetFile) -> dict[str, Json]:
    description = file.description
    arrays = flattened(file.weights)
    trainings = description.provenance if description else []
    return {
        "net": description and description.net,
        "net_options": description and description.net_options,
        "shapes": {name: list(array.shape) for name, array in arrays.items()},
        "weights": sum(array.size for array in arrays.values()),
        "digest": digest_of(file.weights),
        "variables": description.variables if description else [],
        "provenance": [training.model_dump() | {"command": train_command(training)} for training in trainings],
    }


def _sections(net_id: str, net: dict[str, Json]) -> list[str]:
    shapes = ", ".join(f"{name} {'×'.join(map(str, shape)) or 1}" for name, shape in net["shapes"].items())
    facts = {
        "options": _pairs(net["net_options"] or {}),
        "weights": f"{net['weights']:,}, with the digest {net['digest']}",
        "shapes": shapes,
        "variables": net["variables"] and listing(net["variables"]),
    }
    sections = [_section(f"{net_id}: {net['net'] or 'a net in the format of the original program'}", facts)]
    count = len(net["provenance"])
    for number, record in enumerate(net["provenance"], start=1):
        title = f"Training {number} of {count}" if count > 1 else "Training"
        sections.append(_section(title, _training_facts(record)))
    return sections if count else [*sections, "Its file records no training."]


def _training_facts(record: dict[str, Json]) -> dict[str, str]:
    training = Training(**{name: value for name, value in record.items() if name != "command"})
    command = record["command"]
    parent = training.parent
    return {
        "problem": text(training.problem),
        "size": f"{training.tasks:,} task(s) of up to {training.parameters or 0:,} parameters"
        if training.tasks
        else "",
        "horizon": f"{training.horizon:,} steps",
        "amount": _amount(training),
        "seed": str(training.seed),
        "parent": ", with the digest ".join(filter(None, [parent.source, parent.digest])) if parent else "none",
        "settings": _pairs(training.settings),
        "versions": ", ".join(f"{name} {version}" for name, version in training.versions.items()),
        "command": command or f"none, since {obstacle_to_command(training)}",
        "note": f"Put the file's folder in place of {HIDDEN_FOLDER}" if HIDDEN_FOLDER in (command or "") else "",
    }


def _amount(training: Training) -> str:
    if training.epochs is None:
        return f"{training.updates or 0:,} outer steps of meta_minimize"
    episodes = training.settings.get("episodes_per_update", 1)
    kept = "did best in an evaluation" if training.kept_epoch is None else f"are from epoch {training.kept_epoch:,}"
    return f"{training.epochs:,} epochs of {episodes} episode(s); the weights {kept}"


def _pairs(values: Mapping[str, Json]) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in given.items())


def _section(title: str, facts: Mapping[str, str]) -> str:
    lines = [title, *(f"  {label:{_LABEL_WIDTH}}{fact}" for label, fact in facts.items() if fact)]
    return "\n".join(line.replace("\n", " ") for line in lines)
