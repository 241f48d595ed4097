"""Meta-trains `general-2` or `general-3` in the rounds of its spec. The same command resumes."""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

import l2l


def spec_of(name: str) -> dict[str, Any]:
    """Reads the spec of a pretrained optimizer."""
    return YAML(typ="safe").load(Path(__file__).with_name(f"{name}.yaml"))


def train(spec: dict[str, Any], folder: Path, **changes: Any) -> Path:
    """Runs each round from the last one's weights, with `changes` to its settings. Returns the last weights' file."""
    net = {"net": spec["net"]}
    for number, settings in enumerate(spec["rounds"], start=1):
        result = l2l.train(
            **spec["every_round"] | settings | changes, nets={"cw": net}, save_path=folder / f"round-{number}"
        )
        # A run's best nets are its best on a few small tasks, which says little about larger models.
        weights = result.path / "last/cw.l2l"
        net = {"net_path": str(weights)}
    return with_offsets(weights, spec["offsets"], folder / "final") if "offsets" in spec else weights


def with_offsets(file: Path, offsets: dict[str, Any], folder: Path) -> Path:
    """Adds offsets to the weights of a net with one layer, and saves it in `folder`. Returns the new file."""
    optimizer = l2l.MetaOptimizer.load(file)
    layer = optimizer.save()["cw"]["linear"]
    optimizer.restore({"cw": {"linear": {field: layer[field] + np.float32(offsets[field]) for field in layer}}})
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
