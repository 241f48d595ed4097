"""`{eval: ...}`: expressions that can compute, and can do nothing else."""

import ast
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import simpleeval

from l2l.errors import UserError
from l2l.space import limits, operations
from l2l.space.trees import Tree
from l2l.space.views import DictView, ListView

MAX_LENGTH = 10_000  # characters
_CHARACTERS_SHOWN = 100
_LOOKUPS = (ast.Name, ast.Attribute)  # They make nothing, so a config's own large values can be read.


class Expression:
    """A function of the spec, from its text.

    Raises:
        UserError: If the text is too long, or isn't an expression.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise UserError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters")
        shown = repr(text[:_CHARACTERS_SHOWN])
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UserError(f"{shown} is not an expression: {getattr(error, 'msg', error)}") from None
        if any(isinstance(node, ast.Attribute) and node.attr.startswith("__") for node in ast.walk(self._tree)):
            raise UserError(f"{shown}: an expression can't reach __ attributes")
        self.text = text

    def __call__(self, spec: Tree) -> Tree:
        names = operations.MODULES | {"spec": spec}
        evaluator = _Evaluator(operations.OPERATORS, dict(operations.FUNCTIONS), names)
        try:
            value = evaluator.eval(self.text, self._tree)
        except MemoryError:
            raise ValueError("it would go past the limit of this machine's memory") from None
        if isinstance(value, np.ndarray):
            return value.tolist()
        return list(value) if isinstance(value, range) else value


parsed = lru_cache(maxsize=4096)(Expression)


class _Evaluator(simpleeval.EvalWithCompoundTypes):
    def _eval(self, node: ast.AST) -> Tree:
        value = super()._eval(node)
        if isinstance(value, DictView | ListView):  # Measuring one would work out all that it holds.
            limits.spend(1)
        elif isinstance(node, (*_LOOKUPS, ast.Subscript)):
            limits.spend(min(limits.size_of(value), limits.MAX_ITEMS))
        else:
            operations.measured(value)
        return value

    def _eval_attribute(self, node: ast.Attribute) -> Tree:
        owner = self._eval(node.value)
        if isinstance(owner, SimpleNamespace):
            if node.attr in vars(owner):
                return getattr(owner, node.attr)
        elif isinstance(owner, DictView) and (node.attr in owner or node.attr not in operations.ATTRIBUTES):
            return owner[node.attr]
        elif node.attr in operations.ATTRIBUTES:
            return operations.method_of(owner, node.attr)
        raise AttributeError(f'"{node.attr}" is not available in an expression')

    def _eval_subscript(self, node: ast.Subscript) -> Tree:
        container = self._eval(node.value)
        index = self._eval(node.slice)
        operations.check_index(container, index)
        return container[index]

    def _eval_formattedvalue(self, node: ast.FormattedValue) -> Tree:
        value = self._eval(node.value)
        if not node.format_spec:
            return value
        specification = self._eval(node.format_spec)
        operations.check_format(specification)
        return format(value, specification)
