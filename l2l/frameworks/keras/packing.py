"""A MetaOptimizer as JSON, for a Keras config: each net's .l2l file in Base64."""

import base64
import tempfile
from pathlib import Path
from typing import Any

from l2l.checkpoint import net_file
from l2l.errors import UserError, listing
from l2l.meta.optimizer import MetaOptimizer


def packed(optimizer: MetaOptimizer) -> list[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        files = dict(zip(optimizer.nets, map(Path, optimizer.save(folder)), strict=True))
        for net_id, file in files.items():
            if (description := net_file.read(file).description) and description.unsaved_options:
                raise UserError(
                    f"a Keras config can't hold Python objects as options: {listing(description.unsaved_options)}. "
                    "Use model.save_weights or tf.train.Checkpoint",
                    net_id,
                )
        return [(net_id, base64.b64encode(file.read_bytes()).decode()) for net_id, file in files.items()]


def unpacked(nets: Any) -> MetaOptimizer:
    with tempfile.TemporaryDirectory() as folder:
        configs = {}
        for number, (net_id, text) in enumerate(nets):
            path = Path(folder, f"{number}{net_file.SUFFIX}")
            path.write_bytes(base64.b64decode(text))
            configs[net_id] = {"net_path": path}
        return MetaOptimizer(**configs)
