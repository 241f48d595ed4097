"""l2l inspect and l2l push"""

import json
from typing import Annotated

import typer

from l2l import sharing

Nets = Annotated[
    str, typer.Argument(help="A net's file, a folder of nets or of a sweep, a pretrained name, or hf://owner/name.")
]


def inspect(path: Nets, as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False) -> None:
    """Show a saved optimizer's shape, what made it, and the command that trains it again."""
    inspection = sharing.inspect(path)
    print(json.dumps({"nets": inspection.nets}) if as_json else inspection)


def push(
    path: Nets,
    repository: Annotated[str, typer.Argument(help="owner/name, on the Hugging Face Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Make a new repository public, and not private.")] = False,
) -> None:
    """Upload a saved optimizer's nets and a model card, so that hf://owner/name loads them."""
    print(sharing.push(path, repository, public))
