import ast
import importlib

from parameterized import parameterized

from tests.helpers import ROOT, documented_names

SCRIPTS = [str(path.relative_to(ROOT)) for path in sorted(ROOT.glob("experiments/**/[!_]*.py"))]


def names_used(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and "(" not in ast.unparse(node):
            yield ast.unparse(node)


@parameterized.expand(SCRIPTS)
def test_a_script_imports_and_uses_only_the_public_api(path):
    importlib.import_module(path.removesuffix(".py").replace("/", "."))
    ours = {name for name in names_used(ast.parse((ROOT / path).read_text())) if name.startswith(("l2l.", "problems."))}
    public = documented_names()
    modules = {name.rpartition(".")[0] for name in public}
    is_public = lambda name: name in modules or any(f"{name}.".startswith(f"{other}.") for other in public)  # noqa: E731
    assert [name for name in ours if not is_public(name)] == []
