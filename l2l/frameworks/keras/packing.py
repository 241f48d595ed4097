"""Nets as JSON, for a Keras config: each net's .l2l file in Base64."""

import base64
import tempfile
from pathlib import Path

from l2l.checkpoint import net_file
from l2l.checkpoint.net_set import NetSet
from l2l.errors import UserError, listing

Packed = list[tuple[str, str]]  # each net's id and file


def packed(net_set: NetSet) -> Packed:
    """Raises a UserError if the nets couldn't be built again from their files."""
    files = []
    for net_id, weights in net_set.save().items():
        description = net_set.describe(net_id)
        if description.unsaved_options:
            raise UserError(
                f"a Keras config can't hold Python objects as options: {listing(description.unsaved_options)}. "
                "Use model.save_weights or tf.train.Checkpoint",
                net_id,
            )
        files.append((net_id, base64.b64encode(net_file.encode(weights, description)).decode()))
    return files


def unpacked(files: Packed) -> NetSet:
    """The nets that `packed` was given."""
    with tempfile.TemporaryDirectory() as folder:
        configs = {}
        for number, (net_id, text) in enumerate(files):
            path = Path(folder, f"{number}{net_file.SUFFIX}")
            path.write_bytes(base64.b64decode(text))
            configs[net_id] = {"net_path": path}
        return NetSet(**configs)
