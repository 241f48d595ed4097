"""Meta-trains `general-2` in the rounds of general-2.yaml. The same command resumes."""

import argparse
from pathlib import Path
from typing import Any

import tensorflow as tf
from ruamel.yaml import YAML

import l2l

SPEC = YAML(typ="safe").load(Path(__file__).with_name("general-2.yaml"))


def train(folder: Path, **changes: Any) -> Path:
    """Runs each round from the last one's weights, with `changes` to its settings. Returns the last weights' file."""
    net = {"net": "HorizonMLP"}
    for number, settings in enumerate(SPEC["rounds"], start=1):
        result = l2l.train(
            **SPEC["every_round"] | settings | changes, nets={"cw": net}, save_path=folder / f"round-{number}"
        )
        # A run's best nets are its best on a few small tasks, which says little about larger models.
        weights = result.path / "last/cw.l2l"
        net = {"net_path": str(weights)}
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/general-2"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--executor", choices=["local", "ray"], default="local")
    parser.add_argument("--address", help="that of a running Ray cluster")
    # As in the workers, which must draw the same trained starts: pretraining magnifies any other rounding.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    print(f"The weights are in {train(**vars(parser.parse_args()))}.")


if __name__ == "__main__":
    main()
