"""Imports a script's frameworks once, before the ranks are forked. That takes longer than all the rest."""

import ast
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

# These do not look at the rank as they are imported.
_FRAMEWORKS = ("torch", "numpy", "megatron.core", "transformers", "deepspeed")


def _leading_imports(tree: ast.Module) -> Iterator[ast.stmt]:
    """The imports of frameworks, up to the first statement that could change what they do."""
    for statement in tree.body:
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            names = ["." * statement.level + (statement.module or "")]
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        else:
            return
        if all(f"{name}.".startswith(tuple(f"{each}." for each in _FRAMEWORKS)) for name in names):
            yield statement
        elif not all(name.partition(".")[0] in sys.stdlib_module_names for name in names):
            return


def preload(script: str) -> None:
    imports = ast.Module(list(_leading_imports(ast.parse(Path(script).read_bytes()))), [])
    # The ranks meet the same error, and report it.
    with contextlib.suppress(Exception):
        exec(compile(imports, script, "exec"), {})
