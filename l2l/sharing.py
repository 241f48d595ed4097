"""`l2l.inspect` and `l2l.push`: look at a saved optimizer, and share it on the Hugging Face Hub."""

import os
import textwrap
from pathlib import Path

from l2l.checkpoint import hub, net_file
from l2l.checkpoint.folders import files_at, saved_files
from l2l.errors import UserError
from l2l.frameworks.nets import place_of
from l2l.report.provenance import Inspection

_CARD = """\
---
library_name: l2l
tags:
- learned-optimizer
- meta-learning
---

# A learned optimizer for l2l

It is a small net that proposes each parameter's step, and was itself trained to lower the loss. Its files are
safetensors, and loading them runs no code.

## Use

With l2l and huggingface_hub installed, pass the number of steps that your training will have:

```python
import l2l

optimizer = l2l.TorchOptimizer(model, "{place}", steps=steps)
optimizer = l2l.optax_optimizer("{place}", steps=steps)
optimizer = l2l.KerasOptimizer("{place}", steps=steps)
```

If a net below is named `module:Class`, import that class first. An optimizer is good on problems like those that it
was trained on, and for about as many steps. To compare it with tuned baselines on yours:

```sh
l2l evaluate --problem PROBLEM --path {place}
```

## Nets and provenance

{inspection}
"""


def inspect(path: str | os.PathLike[str]) -> Inspection:
    """Reads what a saved optimizer is and what made it, as `l2l inspect` does. It loads no framework.

    Args:
        path: A net's file, a folder of nets or of a sweep, a pretrained name, or `hf://owner/name`.

    Returns:
        Its nets' shapes and provenance.

    Raises:
        UserError: If there are no such nets, or a file is damaged.

    Examples:
        >>> inspect("mnist").nets["cw"]["provenance"][0]["horizon"]
        100
    """
    return Inspection.of(files_at(place_of(path)))


def push(path: str | os.PathLike[str], repository: str, public: bool = False) -> str:
    """Uploads a saved optimizer's nets and a model card to the Hugging Face Hub, as `l2l push` does.

    They take the place of the repository's nets and card. Nothing else in the folder is uploaded.

    Args:
        path: As for `inspect`.
        repository: `owner/name`, or the same after `hf://`.
        public: Whether a new repository is public. One that exists stays as it is.

    Returns:
        A sentence that says where it is, and who can see it.

    Raises:
        UserError: If there are no such nets, the repository holds another model, or the Hub refuses.
    """
    repository = hub.repository_of(repository)
    place = hub.PREFIX + repository
    files = saved_files(place_of(path))
    _refuse_part_of_an_optimizer(files)
    contents = {net_id + net_file.SUFFIX: file.read_bytes() for net_id, file in files.items()}
    # Indented lines are a code block, which no text can end early.
    card = _CARD.format(place=place, inspection=textwrap.indent(repr(Inspection.of(files)), "    "))
    is_public = hub.upload(repository, contents | {hub.CARD: card.encode()}, public)
    return f"It is at {place}, which is {'public' if is_public else 'private'}."


def _refuse_part_of_an_optimizer(files: dict[str, Path]) -> None:
    for file in files.values():
        description = net_file.read(file).description
        if description and len(description.saved_with) > len(files):
            raise UserError(f"{file} is one of an optimizer's {len(description.saved_with)} nets; name their folder")
