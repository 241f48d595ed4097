"""Binds a problem, or each member of a family."""

from collections.abc import Sequence

from l2l.errors import UserError
from l2l.meta.binding import batches
from l2l.meta.binding.binding import Binding
from l2l.meta.binding.tracing import Problem

Problems = Problem | Binding | Sequence["Problems"]


def bind(problems: Problems, key: int, validates: bool = False) -> list[Binding]:
    """A binding for each problem. Those that are bound already stay as they are."""
    if isinstance(problems, Binding):
        return [problems]
    if isinstance(problems, list | tuple):
        if not problems:
            raise UserError("a family needs at least one problem")
        return [binding for member in problems for binding in bind(member, key, validates)]
    binding = Binding(problems, key, validates)  # type: ignore[arg-type]
    batches.check(binding)
    return [binding]
