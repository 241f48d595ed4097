"""The names and files of the pretrained optimizers."""

from pathlib import Path

from l2l._support.shareable import shareable
from l2l.checkpoint import hub
from l2l.errors import unknown

PREFIX = "pretrained:"
DEFAULT = "general-3"
_FOLDER = Path(__file__).parents[1] / "weights"


def names() -> list[str]:
    """Lists the optimizers that come with l2l."""
    return sorted(folder.name for folder in _FOLDER.glob("*/"))


def file_of(name: str) -> Path:
    """Gives the file of a pretrained optimizer's one net."""
    if name not in names():
        raise unknown("pretrained optimizer", name, names())
    return _FOLDER / name / "cw.l2l"


def resolved(path: Path) -> Path:
    """Gives the place that a user means by a path, by `pretrained:NAME` or by `hf://owner/name`."""
    if hub.is_on_hub(path):
        return hub.downloaded(path)
    if str(path).startswith(PREFIX):
        return file_of(str(path).removeprefix(PREFIX))
    return path.expanduser()


def public_name(path: Path) -> str:
    """Names a net's place as a user would write it, with no folder of the package's or of the Hub's cache."""
    if path.parent.parent == _FOLDER:
        return PREFIX + path.parent.name
    return hub.name_of(path) or shareable(path)
