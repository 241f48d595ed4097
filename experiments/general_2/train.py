"""Meta-trains `general-2` in the rounds of rounds.yaml. The same command resumes."""

import argparse
from pathlib import Path

import tensorflow as tf
from ruamel.yaml import YAML

import l2l

SPEC = Path(__file__).parent / "rounds.yaml"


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
    net = {"net": "HorizonMLP"}
    for number, settings in enumerate(spec["rounds"], start=1):
        save_path = folder / f"round-{number}"
        weights = save_path / "cw.l2l"
        if not (save_path / "finished").exists():
            l2l.train(**spec["every_round"] | settings | where, nets={"cw": net}, save_path=save_path)
            (save_path / "finished").touch()
        net = {"net_path": str(weights)}


if __name__ == "__main__":
    main()
