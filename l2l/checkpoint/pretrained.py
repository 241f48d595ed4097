"""Where the pretrained optimizers are."""

from pathlib import Path

from l2l.errors import unknown

PREFIX = "pretrained:"
DEFAULT = "general-2"
_FOLDER = Path(__file__).parents[1] / "weights"


def names() -> list[str]:
    """The optimizers that come with l2l."""
    return sorted(folder.name for folder in _FOLDER.glob("*/"))


def file_of(name: str) -> Path:
    """The file of an optimizer's one net."""
    if name not in names():
        raise unknown("pretrained optimizer", name, names())
    return _FOLDER / name / "cw.l2l"


def resolved(path: Path) -> Path:
    """The place that a user means by a path, or by `pretrained:NAME`."""
    if str(path).startswith(PREFIX):
        return file_of(str(path).removeprefix(PREFIX))
    return path.expanduser()
