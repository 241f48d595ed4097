"""Puts the `l2l` package into the distributions. In a clone it lies beside this folder, and in an sdist within it."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludeL2L(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        package = root / "l2l" if (root / "l2l").is_dir() else root.parent / "l2l"
        for file in package.rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                build_data["force_include"][str(file)] = f"l2l/{file.relative_to(package).as_posix()}"
