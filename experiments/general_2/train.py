"""Meta-trains `general-2` in the rounds of rounds.yaml. The same command resumes."""

import argparse
from pathlib import Path

import tensorflow as tf
from ruamel.yaml import YAML

import l2l
from l2l.checkpoint import state as checkpoints

SPEC = Path(__file__).parent / "rounds.yaml"
NET = {"net": "HorizonMLP"}


def save_last_weights(run: Path, folder: Path) -> None:
    """A run's own nets are its best on a few small members, which says little about larger models."""
    weights = checkpoints.read(run / checkpoints.FILE)["state"]["weights"]["cw"]
    l2l.MetaOptimizer(cw=NET | {"net_options": {"initializer": weights}}).save(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/general-2"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--executor", choices=["local", "ray"], default="local")
    parser.add_argument("--address", help="that of a running Ray cluster")
    where = vars(parser.parse_args())
    folder = where.pop("folder")

    # As in the workers, which must draw the same trained starts: pretraining magnifies any other rounding.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    spec = YAML(typ="safe").load(SPEC)
    net = NET
    for number, settings in enumerate(spec["rounds"], start=1):
        run = folder / f"round-{number}"
        weights = folder / f"after-round-{number}" / "cw.l2l"
        if not weights.exists():
            l2l.train(**spec["every_round"] | settings | where, nets={"cw": net}, save_path=run)
            save_last_weights(run, weights.parent)
        net = {"net_path": str(weights)}


if __name__ == "__main__":
    main()
