"""The names and files of the pretrained optimizers."""

from pathlib import Path

from l2l.errors import unknown

PREFIX = "pretrained:"
DEFAULT = "general-2"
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
    """Gives the place that a user means by a path, or by `pretrained:NAME`."""
    if str(path).startswith(PREFIX):
        return file_of(str(path).removeprefix(PREFIX))
    return path.expanduser()
