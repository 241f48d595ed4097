"""Works out a variant's computed and random values, each once, in the order that they need one another."""

from collections.abc import Callable, Mapping
from typing import Any

from l2l.errors import UserError
from l2l.space import distributions as space
from l2l.space import trees
from l2l.space.distributions import Grid, Literal, Varying
from l2l.space.trees import Path
from l2l.space.views import DictView, ListView, solid

Evaluate = Callable[[Path, Any, Any], Any]  # given a path, what varies there and the view of the spec
_MAX_NESTING = 30  # Longer chains are unwound and taken from their far end, to spare Python's stack.
_MAX_ROUNDS = 100


class RecursiveDependencyError(UserError):
    """Computed values that need one another."""


class _TooDeep(BaseException):  # not an Exception, which the user's function might catch
    pass


class _NeedsGrid(BaseException):
    pass


class Resolver:
    def __init__(self, spec: Any, evaluate: Evaluate) -> None:
        self._spec, self._evaluate = spec, evaluate
        self._values: dict[Path, Any] = {}
        self._chain: list[Path] = []
        self._floor = 0

    def resolve(self, varying: Mapping[Path, Varying]) -> tuple[Any, list[Path]]:
        """The spec with what can be known before any computed grid is expanded, and the paths filled in."""
        for path in varying:
            self._chain = [path]
            while self._chain:
                target = self._chain.pop()
                self._floor = len(self._chain)
                try:
                    self._walk(target)
                except _TooDeep:
                    continue
                except _NeedsGrid:
                    break
        spec = self._spec
        for depth in sorted({len(path) for path in self._values}):
            spec = trees.replaced(spec, {path: value for path, value in self._values.items() if len(path) == depth})
        return spec, list(self._values)

    def _walk(self, path: Path) -> None:
        node = self._spec
        for depth, key in enumerate(path, start=1):
            node = self._settled(node[key], path[:depth])

    def _settled(self, node: Any, path: Path) -> Any:
        if path in self._values:
            return self._values[path]
        if (found := space.meaning_at(node, path)) is None or isinstance(found, Grid | Literal):
            return node
        if path in self._chain:
            cycle = " -> ".join(map(trees.place, [*self._chain[self._chain.index(path) :], path]))
            raise RecursiveDependencyError(f"computed values need one another: {cycle}")
        depth = len(self._chain)
        self._chain.append(path)
        if depth - self._floor > _MAX_NESTING:
            raise _TooDeep
        for _ in range(_MAX_ROUNDS):
            node = self._compute(path, found)
            if (found := space.meaning_at(node, path)) is None or isinstance(found, Grid | Literal):
                del self._chain[depth:]
                self._values[path] = node
                return node
        raise UserError("keeps giving values that are themselves computed", trees.place(path))

    def _compute(self, path: Path, varying: Varying) -> Any:
        depth = len(self._chain)
        try:
            return solid(self._evaluate(path, varying, self._view(self._spec, ())))
        except RecursiveDependencyError:
            raise
        except Exception as error:
            del self._chain[depth - 1 :]
            if isinstance(error, UserError) and error.place:
                raise
            raise UserError(f"cannot be computed: {error or type(error).__name__}", trees.place(path)) from error

    def _view(self, node: Any, path: Path, as_is: bool = False) -> Any:
        if not as_is:
            node = self._settled(node, path)
            if isinstance(found := space.meaning_at(node, path), Grid):
                raise _NeedsGrid
            if isinstance(found, Literal):
                node, as_is = found.value, True

        def get(key: Any) -> Any:
            return self._view(node[key], (*path, key), as_is)

        if isinstance(node, dict):
            return DictView(node, get)
        if trees.is_container(node):
            is_settled = as_is or not any(space.find_varying(node, path))
            return trees.mapped(node, lambda key, _: get(key)) if is_settled else ListView(node, get)
        return node
