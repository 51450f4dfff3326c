"""Imports follow the layer order of docs/architecture.md and form no cycle, in Rust and in Python."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]

# A top-level module may import from its own layer and from earlier layers.
RUST_LAYERS = [
    *("util", "input", "kernel", "metric", "index", "neighbors", "engine", "mst", "hierarchy", "layout"),
    "hdbscan",
    "matching",
    "knn optics dbscan validity sweep persist distributed",
    "python",
]
PYTHON_LAYERS = [
    "_core _types _cache",
    "_input _call _memory _threads _plots",
    "_trees _layout _result",
    "_hdbscan _embeddings _neighbors _dbscan _optics _sweep _validity",
    "_estimators",
    "compat bertopic dask",
]


def read_modules(directory, suffix, package_stem):
    """Maps each module's path, as a tuple of names, to its file."""
    paths = {
        file.relative_to(directory).with_suffix("").parts: file for file in directory.rglob(f"*{suffix}")
    }
    return {path[:-1] if path[-1] in package_stem else path: file for path, file in paths.items()}


def expand_use_tree(tree):
    """Yields the paths in a Rust use tree such as `a::{b, c::{d, e as f}}`."""
    prefixes, path = [()], ()
    for token in re.findall(r"\w+|[{},*]", re.sub(r"\s+as\s+\w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            if token == "}":
                prefixes.pop()
        path = () if token in "{}," else (*path, token)


def find_rust_imports(directory):
    """Maps each module to the modules that define the items it names. Re-exports are followed."""
    files = read_modules(directory, ".rs", ("mod", "lib"))
    paths, reexports = {}, {}

    def make_absolute(module, path):
        if path[0] == "crate":
            return path[1:]
        while path and path[0] == "super":
            module, path = module[:-1], path[1:]
        return module + tuple(name for name in path if name != "self")

    for module, file in files.items():
        code = re.sub(r"//.*", "", file.read_text(encoding="utf-8")).split("#[cfg(test)]\nmod tests {")[0]
        paths[module] = []
        for visibility, tree in re.findall(r"^\s*(pub\S* )?use ([^;]+);", code, re.MULTILINE):
            for path in expand_use_tree(tree):
                if path[0] in ("crate", "super", "self") or (*module, path[0]) in files:
                    path = make_absolute(module, path)
                    if visibility and path[:-1] != module:
                        reexports[(*module, path[-1])] = path
                    paths[module].append(path)
        for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [\w:]+[^;\"]*;", "", code)):
            paths[module].append(make_absolute(module, tuple(path.split("::"))))

    def resolve_path(path):
        length = max(length for length in range(len(path) + 1) if path[:length] in files)
        reexported = reexports.get(path[: length + 1])
        return resolve_path(reexported) if reexported else path[:length]

    return {module: {resolve_path(path) for path in paths[module]} - {module} for module in files if module}


def find_python_imports(directory):
    """Maps each module to the modules that it imports, including inside functions and for type checking."""
    files = read_modules(directory, ".py", ("__init__",))
    imports = {module: set() for module in files if module}
    for module in imports:
        package = files[module].parent.relative_to(directory).parts
        for node in ast.walk(ast.parse(files[module].read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = (
                    *package[: len(package) + 1 - node.level],
                    *filter(None, (node.module or "").split(".")),
                )
                paths = [(*base, alias.name) for alias in node.names]
                imports[module] |= {path if path in files or not base else base for path in paths} - {module}
    return imports


def find_violations(imports, layers):
    ranks = {name: rank for rank, layer in enumerate(layers) for name in layer.split()}
    violations = [
        f"{'/'.join(module)} imports {'/'.join(imported) or 'the root'}"
        for module, imported_modules in imports.items()
        for imported in imported_modules
        if not imported or ranks[imported[0]] > ranks[module[0]]
    ]
    # Collapsing paths to each depth also finds cycles between directories.
    for depth in range(1, max(map(len, imports)) + 1):
        graph = {module[:depth]: set() for module in imports}
        for module, imported_modules in imports.items():
            graph[module[:depth]] |= {imported[:depth] for imported in imported_modules} - {module[:depth]}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            violations.append("cycle: " + " <- ".join(map("/".join, error.args[1])))
    return violations


def test_rust_imports_follow_the_layers():
    assert find_violations(find_rust_imports(ROOT / "src"), RUST_LAYERS) == []


def test_python_imports_follow_the_layers():
    assert find_violations(find_python_imports(ROOT / "python/rhdb"), PYTHON_LAYERS) == []


@pytest.mark.parametrize(
    ("find_imports", "sources"),
    [
        (
            find_rust_imports,
            {"lib.rs": "pub use high::A;", "low.rs": "use crate::{A};", "high.rs": "use crate::low::B;"},
        ),
        (
            find_python_imports,
            {"low.py": "def f():\n    from .high import A", "high.py": "from . import low"},
        ),
    ],
)
def test_upward_import_and_cycle_are_reported(find_imports, sources, tmp_path):
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    violations = find_violations(find_imports(tmp_path), ["low", "high"])
    assert violations[0] == "low imports high"
    assert violations[1].startswith("cycle")
