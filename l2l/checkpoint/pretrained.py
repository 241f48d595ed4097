"""Where the pretrained optimizers are."""

from pathlib import Path

from l2l.errors import unknown

PREFIX = "pretrained:"
_FOLDER = Path(__file__).parents[1] / "weights"


def names() -> list[str]:
    return sorted(folder.name for folder in _FOLDER.glob("*/"))


def file_of(name: str) -> Path:
    """Each has one net."""
    if name not in names():
        raise unknown("pretrained optimizer", name, names())
    return _FOLDER / name / "cw.l2l"


def resolved(path: Path) -> Path:
    """The place that a user means by a path, or by `pretrained:NAME`."""
    return file_of(str(path).removeprefix(PREFIX)) if str(path).startswith(PREFIX) else path.expanduser()
