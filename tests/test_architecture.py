"""Holds imports to the order of the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "semodepth"


def rows():
    """Each top-level module's row in the table, counted from the top."""
    lines = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").splitlines()
    names = [match[1] for line in lines if (match := re.match(r"\| `(\w+)(?:/|\.py)` \|", line))]
    return {name: row for row, name in enumerate(names)}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down_the_table():
    row = rows()
    below_all = {"__version__": len(row)}
    modules = [(path, path.relative_to(SOURCE).parts[0].removesuffix(".py")) for path in SOURCE.rglob("*.py")]
    modules = [(path, part) for path, part in modules if not part.startswith("__")]
    assert {part for _, part in modules} == set(row)
    upward = [
        f"{path.relative_to(SOURCE)} imports {name}"
        for path, part in modules
        for name in imports(path)
        if name.startswith("semodepth.") and (row | below_all).get(name.split(".")[1], -1) < row[part]
    ]
    assert upward == []
