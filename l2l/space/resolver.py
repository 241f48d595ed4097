"""Works out a variant's computed and random values, each once, in the order that they need one another."""

from collections.abc import Callable, Hashable, Iterable

from l2l.errors import UserError
from l2l.space import limits, syntax, trees
from l2l.space.distributions import Choice, Computed, Grid, Range
from l2l.space.expressions import Expression
from l2l.space.trees import Path, Tree
from l2l.space.views import DictView, ListView, read_in_full, with_fallback

Unresolved = Computed | Choice | Range
Evaluate = Callable[[Path, Unresolved, Tree], Tree]  # given a path, what varies there, and the view of the spec

_MAX_NESTING = 30  # Longer chains are unwound and taken from their far end, to spare Python's stack.
_MAX_ROUNDS = 100
_SPEC_PARAMETERS = ("spec", "config", "_")
_LAMBDA_HINT = "; a one-argument lambda is called with the spec, so to pass the function itself, write literal(...)"


class RecursiveDependencyError(UserError):
    """Computed values that need one another. The message names the paths in the cycle."""


# These two aren't Exceptions, which the user's function might catch.
class _TooDeep(BaseException):
    pass


class _NeedsGrid(BaseException):
    pass


class Resolver:
    """Resolves one variant. `evaluate` gives the value at one path, and may read others through its view."""

    def __init__(self, spec: Tree, evaluate: Evaluate) -> None:
        self._spec = spec
        self._evaluate = evaluate
        self._values: dict[Path, Tree] = {}
        self._chain: list[Path] = []  # each waits for the next
        self._unwound = 0  # how much of the chain isn't on Python's stack

    def resolve(self, paths: Iterable[Path]) -> tuple[Tree, list[Path]]:
        """Works out what can be known before any computed grid is expanded.

        Returns the spec, and the paths filled in.
        """
        for path in paths:
            self._resolve_chain(path)
        spec = self._spec
        for depth in sorted({len(path) for path in self._values}):
            level = {path: value for path, value in self._values.items() if len(path) == depth}
            spec = trees.replaced(spec, level)
        return spec, list(self._values)

    def _resolve_chain(self, path: Path) -> None:
        self._chain = [path]
        while self._chain:
            target = self._chain.pop()
            self._unwound = len(self._chain)
            try:
                node = self._spec
                for depth, key in enumerate(target, start=1):
                    node = self._resolved(node[key], target[:depth])
            except _TooDeep:
                continue
            except _NeedsGrid:
                return

    def _resolved(self, node: Tree, path: Path) -> Tree:
        """Gives the node, or the value that it stands for if it is computed or random."""
        if path in self._values:
            return self._values[path]
        found = syntax.meaning(node, path)
        if not isinstance(found, Unresolved):
            return node
        if path in self._chain:
            cycle = " -> ".join(map(trees.place, [*self._chain[self._chain.index(path) :], path]))
            raise RecursiveDependencyError(f"computed values need one another: {cycle}{_hint(found)}")
        depth = len(self._chain)
        self._chain.append(path)
        if depth - self._unwound > _MAX_NESTING:
            raise _TooDeep
        for _ in range(_MAX_ROUNDS):
            node = self._compute(path, found)
            found = syntax.meaning(node, path)
            if not isinstance(found, Unresolved):
                del self._chain[depth:]
                self._values[path] = node
                return node
        raise UserError("keeps giving values that are themselves computed", trees.place(path))

    def _compute(self, path: Path, unresolved: Unresolved) -> Tree:
        depth = len(self._chain)
        try:
            value = self._evaluate(path, unresolved, self._view_for(unresolved))
            if isinstance(unresolved, Computed) and isinstance(unresolved.function, Expression):
                limits.spend(limits.size_of(value) if isinstance(value, DictView | ListView) else 0)
            return read_in_full(value)
        except RecursiveDependencyError:
            raise
        except Exception as error:
            del self._chain[depth - 1 :]
            if isinstance(error, UserError) and error.place:
                raise
            cause = str(error) or type(error).__name__
            raise UserError(f"cannot be computed: {cause}{_hint(unresolved)}", trees.place(path)) from error

    def _view_for(self, unresolved: Unresolved) -> Tree:
        """Makes the view of the spec that a function gets, with the config's keys beside its own.

        Those come first if it asks for `config`.
        """
        spec = self._view(self._spec, ())
        if not isinstance(unresolved, Computed) or not isinstance(spec, DictView):
            return spec
        if "config" not in spec:  # Then it is a bare config.
            return with_fallback(spec, {"config": spec})
        raw_config = self._spec["config"]
        if not isinstance(raw_config, dict) or syntax.meaning(raw_config):
            return spec
        config = spec["config"]
        return with_fallback(config, spec) if _parameter(unresolved) == "config" else with_fallback(spec, config)

    def _view(self, node: Tree, path: Path) -> Tree:
        node = self._resolved(node, path)
        found = syntax.meaning(node, path)
        if isinstance(found, Grid):
            raise _NeedsGrid

        def get(key: Hashable) -> Tree:
            return self._view(node[key], (*path, key))

        if isinstance(node, dict) and found is None:
            return DictView(node, get)
        if any(syntax.find_varying(node, path)):
            return ListView(node, get)
        return _plain_view(syntax.without_literals(node))


def _plain_view(value: Tree) -> Tree:
    """Makes the view of a value in which nothing is left to work out. Its dicts can still be read by attribute."""
    if isinstance(value, dict):
        return DictView(value, lambda key: _plain_view(value[key]))
    if trees.is_container(value):
        return trees.mapped(value, lambda _, child: _plain_view(child))
    return value


def _parameter(computed: Computed) -> str:
    return "spec" if isinstance(computed.function, Expression) else computed.parameter


def _hint(unresolved: Unresolved) -> str:
    """Gives advice for an error, if a lambda was likely meant as a plain value."""
    is_lambda = isinstance(unresolved, Computed) and getattr(unresolved.function, "__name__", "") == "<lambda>"
    if isinstance(unresolved, Computed) and is_lambda and unresolved.parameter not in _SPEC_PARAMETERS:
        return _LAMBDA_HINT
    return ""
