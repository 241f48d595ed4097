"""Meta-trains `general-2` or `general-3` in the rounds of its spec. The same command resumes."""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

import l2l

FEATURES = 28  # FeedbackMLP's, which it gets a second time if it has no validation data
NO_VALIDATION = 25  # the feature that says so


def spec_of(name: str) -> dict[str, Any]:
    """Reads the spec of a pretrained optimizer."""
    return YAML(typ="safe").load(Path(__file__).with_name(f"{name}.yaml"))


def train(spec: dict[str, Any], folder: Path, **changes: Any) -> Path:
    """Runs each round from the last one's weights, with `changes` to its settings. Returns the last weights' file."""

    def run(settings: dict[str, Any], net: dict[str, str], name: str) -> Path:
        result = l2l.train(**spec["every_round"] | settings | changes, nets={"cw": net}, save_path=folder / name)
        # A run's best nets are its best on a few small tasks, which says little about larger models.
        return result.path / "last/cw.l2l"

    net = {"net": spec["net"]}
    for number, settings in enumerate(spec["rounds"], start=1):
        weights = run(settings, net, f"round-{number}")
        net = {"net_path": str(weights)}
    if "offsets" not in spec:
        return weights
    start = with_offsets(weights, spec["offsets"], folder / "with-offsets")
    last_stage = spec["without_feedback"]
    trained = run(last_stage["round"], {"net_path": str(start)}, "without-feedback")
    return changed_only_without_feedback(start, trained, last_stage, folder / "final")


def with_offsets(file: Path, offsets: dict[str, Any], folder: Path) -> Path:
    """Adds offsets to the weights that FeedbackMLP always uses, and saves it in `folder`. Returns the new file."""
    w, b = _linear_layer(file)
    w[:FEATURES] += offsets["w"]
    b += offsets["b"]
    return _saved_with(file, w, b, folder)


def changed_only_without_feedback(start: Path, trained: Path, stage: dict[str, Any], folder: Path) -> Path:
    """Moves a round's changes to the weights that FeedbackMLP uses only without feedback, and adds their offsets."""
    w, b = _linear_layer(start)
    trained_w, trained_b = _linear_layer(trained)
    change = (trained_w - w).reshape(2, FEATURES, -1).sum(axis=0)
    change[NO_VALIDATION] += trained_b - b  # That feature is then always 1.
    w[FEATURES:] += change * stage["kept_shares"]
    for feature, output, offset in stage["offsets"]:
        w[FEATURES + feature, output] += offset
    return _saved_with(trained, w, b, folder)


def _linear_layer(file: Path) -> tuple[np.ndarray, np.ndarray]:
    layer = l2l.MetaOptimizer.load(file).save()["cw"]["linear"]
    return layer["w"], layer["b"]


def _saved_with(file: Path, w: np.ndarray, b: np.ndarray, folder: Path) -> Path:
    """Saves a net with other weights. It keeps the record of its training."""
    optimizer = l2l.MetaOptimizer.load(file)
    optimizer.restore({"cw": {"linear": {"w": w, "b": b}}})
    optimizer.save(folder)
    return folder / file.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["general-2", "general-3"])
    parser.add_argument("--folder", type=Path, help="runs/NAME if unset")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--executor", choices=["local", "ray"], default="local")
    parser.add_argument("--address", help="that of a running Ray cluster")
    options = vars(parser.parse_args())
    name = options.pop("name")
    folder = options.pop("folder") or Path("runs", name)
    # As in the workers, which must draw the same trained starts: pretraining magnifies any other rounding.
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
    print(f"The weights are in {train(spec_of(name), folder, **options)}.")


if __name__ == "__main__":
    main()
