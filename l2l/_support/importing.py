"""Turns `package.module:name` into the object, and back."""

import filecmp
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from l2l.errors import UserError, unknown

# It travels to workers with the rest of `sys.path`, and marks where the user's folders begin.
_USER_FOLDERS_MARK = "<the user's folders>"


def add_user_folder(folder: Path) -> None:
    """Lets the modules in `folder` be imported, though never in place of installed ones."""
    if _USER_FOLDERS_MARK not in sys.path:
        sys.path.append(_USER_FOLDERS_MARK)
    sys.path.append(str(folder.absolute()))


def absolute_import_path() -> list[str]:
    """Gives `sys.path` with absolute paths, for a process with another working folder."""
    return [entry if entry == _USER_FOLDERS_MARK else str(Path(entry).absolute()) for entry in sys.path]


def adopt_import_path(import_path: list[str]) -> None:
    """Searches for modules in another process's order, so that a name means the same module in both."""
    mark = import_path.index(_USER_FOLDERS_MARK) if _USER_FOLDERS_MARK in import_path else len(import_path)
    only_here = [entry for entry in sys.path if entry not in import_path]
    sys.path[:] = [*import_path[:mark], *only_here, *import_path[mark:]]


def import_module(name: str) -> ModuleType:
    """Imports a module that the user named."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise UserError(f'"{name}" is not a module name; write it as package.module')
    refuse_hidden_module(name.partition(".")[0])
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f'cannot import "{name}": {error}') from None


def import_object(path: str) -> object:
    """Imports the object at `package.module:name`."""
    module, _, attributes = path.partition(":")
    found: object = import_module(module)
    for name in attributes.split("."):
        if not hasattr(found, name):
            public_names = [known for known in dir(found) if not known.startswith("_")]
            raise unknown(f"name in {module}", name, public_names)
        found = getattr(found, name)
    return found


def shadowing_problems_module() -> str | None:
    """Finds the file that `import problems` would load in place of ours, such as the original's problems.py."""
    spec = importlib.util.find_spec("problems")
    if spec is None or spec.origin is None:
        return None
    is_ours = Path(spec.origin).with_name("algorithmic").is_dir()
    return None if is_ours else spec.origin


def import_extra(module: str) -> ModuleType:
    """Imports an optional dependency, whose extra is named after its package."""
    try:
        return importlib.import_module(module)
    except ImportError:
        extra = module.partition(".")[0]
        raise UserError(f'{extra} is not installed; in the l2l folder, run: pip install ".[{extra}]"') from None


def path_of(defined: type) -> str:
    """Names a class as `package.module:Class`."""
    return f"{defined.__module__}:{defined.__qualname__}"


def refuse_hidden_module(name: str) -> None:
    """Raises a UserError if the user has a module of this name, but Python would import another."""
    spec = None if name == "__main__" else importlib.util.find_spec(name)
    if spec is None:
        return
    for folder in _user_folders():
        for file in (folder / f"{name}.py", folder / name / "__init__.py"):
            if not file.is_file():
                continue
            if spec.has_location and filecmp.cmp(file, str(spec.origin), shallow=False):
                return
            raise UserError(f'{file} is hidden by another module named "{name}" ({spec.origin}); rename yours')


def _user_folders() -> list[Path]:
    if _USER_FOLDERS_MARK not in sys.path:
        return []
    return [Path(folder) for folder in sys.path[sys.path.index(_USER_FOLDERS_MARK) + 1 :]]
